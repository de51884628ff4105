"""Landscape's second picture: what the picked network answers for every input, beside the examples."""

import numpy as np

from sheetnet.engine import quantities as q
from sheetnet.formula.expr import Expr, Ref, Span
from sheetnet.formula.functions import ABS, IF, MAX, MIN, clip, join
from sheetnet.sheets import maps, rules, theme
from sheetnet.sheets.context import guarded
from sheetnet.sheets.forward import as_weights, class_number, examples_at, lay_forward, needed, true_class
from sheetnet.sheets.judging import Judged
from sheetnet.sheets.maps import SIDE, Scale
from sheetnet.sheets.page import Page, source
from sheetnet.sheets.picks import Picks
from sheetnet.sheets.scaled import Coder
from sheetnet.sheets.surface import BUDGET
from sheetnet.trace import Key, keys_of
from sheetnet.xlsx.charts import Axis, Chart, Look, Series

_MOST_EXAMPLES, _MOST_OUTPUTS, _CURVE_POINTS = 300, 3, 41
_MARKERS = {"circle": "●", "triangle": "▲", "square": "■", "diamond": "◆"}
_CLASS_COLOURS = (0, 3, 1, 2, 4, 5, 6, 7)


def _scale(picks: Picks, coder: Coder, margin: float) -> Scale:
    """The range of an input, as it was typed, with a margin."""
    keep, name, cells = picks.workings.keep, coder.field.coding.name, coder.field.cells
    low, high = MIN(cells), MAX(cells)
    size = keep(f"Range of {name}", IF(high > low, (high - low) * (1 + 2 * margin), 2 * MAX(ABS(low), 1)))
    return Scale(name, keep(f"Edge in {name}", (low + high - size) / 2), size)


def _plotted_rows(picks: Picks) -> np.ndarray:
    total = picks.context.experiment.schedule.examples
    return np.linspace(0, total - 1, min(total, _MOST_EXAMPLES)).round().astype(int)


def _which_examples(picks: Picks) -> str:
    total = picks.context.experiment.schedule.examples
    return f"{_MOST_EXAMPLES} of the training examples" if total > _MOST_EXAMPLES else "the training examples"


def write_regions(page: Page, picks: Picks, classes: Span, top: int, left: int) -> None:
    context, workings = picks.context, picks.workings
    coders, outputs = context.coded.features, len(context.coded.y)
    predicted = Key(q.PREDICTED, context.experiment.network.last)
    workings.topic("Landscape: decision regions")
    x, y = (_scale(picks, coder, 0.2) for coder in coders)
    side = SIDE if SIDE * SIDE * len(needed(picks.formulas, [predicted], {})) <= BUDGET else SIDE // 2
    points = maps.grid_points(workings, x, y, side)
    table = workings.table(side * side)
    known = as_weights(picks.weights)
    for at, (coder, (column, places)) in enumerate(zip(coders, points, strict=True)):
        known[Key(q.INPUT, 0, at)] = table.add(f"x{at + 1}", coder.encode(table.pick(column, places))[0])
    found = lay_forward(table, context, picks.formulas, known, [predicted])
    regions = table.add_span("Class number", class_number(found[predicted], outputs), theme.PLAIN)

    rows = _plotted_rows(picks)
    table = workings.table(len(rows))
    data = examples_at(table, context, rows)
    true = table.add("Class number", class_number(true_class(picks.formulas[predicted], data), outputs), theme.PLAIN)
    across, up = (
        table.add(scale.name, scale.share(table.pick(coder.field.cells, rows)))
        for scale, coder in zip((x, y), coders, strict=True)
    )
    overlay, entries = [], []
    for at, name in enumerate(classes.value):
        colour, marker = theme.run_colour(_CLASS_COLOURS[at % 8]), list(_MARKERS)[at % len(_MARKERS)]
        # Other classes' examples are moved off the map.
        xs = table.add_span(f"Class {at + 1}", IF(true.equals(at + 1), across, -1))
        look = Look(colour, 0, marker=marker, marker_size=14 if len(rows) < 20 else 7, marker_outline="FFFFFF")
        overlay.append(Series(source(xs), source(table.span(up)), f"class {at + 1}", look))
        entries.append((join(f"{_MARKERS[marker]} ", Ref(classes.sheet, classes.top, classes.left + at, name)), colour))

    page.section(
        "Decision regions",
        f"The class that the picked network gives at each point, with {_which_examples(picks)}.",
        at=left,
    )
    grid = maps.write_map(page, top, left, x, y, regions, overlay)
    page.name("decision_regions", grid)
    for at, (_, colour) in enumerate(entries, 1):
        rules.when(page, grid, f"{rules.corner(grid)}={at}", fill=theme.tint(colour, 0.22))
    maps.write_key(page, top + SIDE + 2, left, entries, max(map(len, context.experiment.dataset.classes)) + 3)


def write_fit(page: Page, picks: Picks, runs: list[Judged], top: int, left: int) -> None:
    context, workings = picks.context, picks.workings
    experiment, coded = context.experiment, context.coded
    (coder,), network = coded.features, experiment.network
    outputs = keys_of(q.OUTPUT, network.last, min(len(coded.y), _MOST_OUTPUTS))
    is_numeric = not any(label.field.coding.categories for label in coded.labels)
    workings.topic("Landscape: the fitted curve")
    scale = _scale(picks, coder, 0.05)
    rows = _plotted_rows(picks)
    points = workings.table(len(rows))
    typed = source(points.add_span(scale.name, points.pick(coder.field.cells, rows)))
    targets = [label.field.cells for label in coded.labels] if is_numeric else coded.y
    targets = [points.add_span("target", points.pick(column, rows)) for column in targets[: len(outputs)]]
    low, high = workings.keep("Lowest target", MIN(*targets)), workings.keep("Highest target", MAX(*targets))
    # An untrained or wild network must not flatten the examples.
    room = workings.keep("Room", 4 * MAX(high - low, IF(high > low, 0, MAX(ABS(low), 1))))

    last_block, columns = experiment.schedule.rows - int(experiment.schedule.sizes[-1]) + 1, runs[0].sheet.columns
    final = [picks.fetch(last_block, columns[key]) for key in keys_of(q.WEIGHT, 0, len(network.parameters))]
    final_cells = workings.line(("Final weights", theme.COUNTER), *final, style=theme.NUMBER)[1:]
    table = workings.table(_CURVE_POINTS)
    along = table.add(scale.name, scale.at(table.add("Share of the way", np.linspace(0, 1, _CURVE_POINTS))))
    inputs: dict[Key, Expr] = {Key(q.INPUT): table.add("x", coder.encode(along)[0])}
    series = []
    for when, weights, dash in (("picked iteration", picks.weights, None), ("end of the run", final_cells, "dash")):
        found = lay_forward(table, context, picks.formulas, inputs | as_weights(weights), outputs)
        for at, key in enumerate(outputs):
            answer = guarded(coded.labels[at].decode(found[key]), context.can_overflow) if is_numeric else found[key]
            curve = table.add_span("Answer", clip(answer, low - room, high + room))
            name = f"{context.notation.symbol(key)}, {when}" if outputs[1:] else when
            series.append(
                Series(
                    source(table.span(along)),
                    source(curve),
                    name,
                    Look(theme.run_colour(at), 1.5 if dash else 2.5, dash),
                )
            )
    for at, column in enumerate(targets):
        look = Look(
            theme.run_colour(at) if targets[1:] else theme.SLATE,
            0,
            marker="circle",
            marker_size=9 if len(rows) < 10 else 6,
        )
        series.append(Series(typed, source(column), f"y{at + 1}" if targets[1:] else "examples", look))

    page.section(
        "The fitted curve", f"What the picked run answers for every input, with {_which_examples(picks)}.", at=left
    )
    answer_name = context.coded_names[Key(q.TARGET)] if len(coded.y) == 1 else "output"
    page.sheet.add_chart(
        Chart(series, "Answer against input", Axis(scale.name), Axis(answer_name)),
        top,
        left,
        top + SIDE - 1,
        left + SIDE,
    )
