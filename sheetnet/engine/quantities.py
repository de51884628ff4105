"""The quantities that every network has. An activation, aggregation or optimiser defines its own extras."""

from sheetnet.engine.tape import Quantity

INPUT = Quantity("{x}", "Input", "data", "neuron")
TARGET = Quantity("{y}", "Target", "data", "neuron", 1)
WEIGHT = Quantity("{w}", "{weight}", "weights", "weight")

SUM = Quantity("z{n}", "Combine the inputs of {neuron}", "forward", "neuron", 10)
OUTPUT = Quantity("a{n}", "Output of {neuron}", "forward", "neuron", 20)

ERROR = Quantity("error{k}", "How far {neuron} is from its target", "cost", "neuron")
LOSS = Quantity("{L}", "{Loss}", "cost", "layer", 10)
COST = Quantity("C", "Cost of the whole batch", "cost", "step", 20)
PREDICTED = Quantity("class", "The predicted class", "cost", "layer", 30)
RIGHT = Quantity("right", "1 if that is the true class", "cost", "layer", 40)

OUTPUT_SIGNAL = Quantity("∂{L}/∂a{n}", "How the {loss} changes with a{n}", "backward", "neuron")
SLOPE = Quantity("∂a{n}/∂z{n}", "Slope of the activation of {neuron}", "backward", "neuron", 10)
DELTA = Quantity("δ{n}", "Error signal of {neuron}: ∂{L}/∂z{n}", "backward", "neuron", 20)
GRADIENT = Quantity("∂C/∂{w}", "Gradient of {weight}", "backward", "weight", 90)

RATE = Quantity("η", "Learning rate", "update", "step")
NEXT_WEIGHT = Quantity("new {w}", "Update {weight}", "update", "weight", 90)
