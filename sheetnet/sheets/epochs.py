"""Epochs: cost and accuracy over each whole pass through the data, for runs that train in batches."""

from sheetnet.engine import quantities as q
from sheetnet.engine.tape import Quantity
from sheetnet.formula.expr import Expr, Ref, Span
from sheetnet.formula.functions import SUMPRODUCT
from sheetnet.sheets import rules, theme
from sheetnet.sheets.context import Context, guarded
from sheetnet.sheets.judging import Curves
from sheetnet.sheets.page import LEFT, MARGIN, Page
from sheetnet.sheets.run import RunSheet
from sheetnet.sheets.table import Table
from sheetnet.trace import Key


def write_epochs(page: Page, context: Context, runs: list[RunSheet], names: list[Ref]) -> list[Curves]:
    experiment = context.experiment
    schedule, network, has_classes = experiment.schedule, experiment.network, experiment.problem.has_classes
    page.heading(
        "Epoch by epoch",
        f"An epoch is one pass over the {schedule.examples:,} training examples, in {schedule.batches_per_epoch:,} "
        "updates. Each example counts as it did when its batch came up. Compare charts and judges these figures.",
    )
    page.skip(2)
    table = Table(page, schedule.whole_epochs)
    table.number("Epoch")

    def total(run: RunSheet, quantity: Quantity) -> Expr:
        column = run.block([run.trace.resolve(Key(quantity, network.last))])
        return SUMPRODUCT(table.groups(column, schedule.examples))

    curves = []
    for at, (run, name) in enumerate(zip(runs, names, strict=True)):
        page.put(table.top - 2, table.next_column, name, theme.run_band(at), across=1 + has_classes)
        cost = total(run, q.LOSS) / (schedule.examples if network.averages else 1)
        costs = table.add_span("cost", guarded(cost, context.can_overflow))
        page.name(f"epoch_cost_{at + 1}", costs)
        accuracy = None
        if has_classes:
            accuracy = table.add_span("accuracy", total(run, q.RIGHT) / schedule.examples, theme.PERCENT)
        curves.append(Curves(costs, accuracy))
    width = max(13, max(len(name.value) + 4 for name in names) / (1 + has_classes))
    page.set_widths([MARGIN, 9, *[width] * (table.next_column - LEFT)])
    page.freeze(table.top - 1, LEFT * page.is_wide)
    rules.scientific(page, Span(page.title, table.top, LEFT + 1, page.row - 1, table.next_column - 1, None))
    return curves
