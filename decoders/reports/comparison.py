"""An ablation's main table (the paper's Table I), for the terminal and the report."""

from msf.decoders.ablation.comparison import Comparison, Row
from msf.decoders.reports.page.tables import Table, millions, percent

BRIEF_COLUMNS = 5  # on a terminal
PRINTED_COLUMNS = 3  # in LaTeX, where the table must fit one column of a paper


def chosen_label(comparison: Comparison, test_clips: int) -> str:
    """`test_clips` are those of best/, which may have been tested on only the first of several lists."""
    return "best/" if test_clips == len(comparison.chosen.test) else "each list's choice"


def comparison_table(comparison: Comparison, label: str, *, brief: bool = False) -> Table:
    """Its first row, called `label`, is the model that each fold's training groups chose."""
    chosen = comparison.chosen
    name = chosen.task.score_name
    metrics = chosen.task.metrics(chosen.probabilities, chosen.targets)
    columns = ["Model", name[0].upper() + name[1:], "95 % interval", "Against the first row", "Verdict"]
    columns += ["SD over folds", "Validation", "Balanced", "Macro-F1", "Parameters"]

    def cells(row: Row) -> list[str]:
        validated = [score for result in row.results if (score := result.training["val_score"]) is not None]
        return [
            *(row.label, percent(row.score.value), row.score.span(), row.difference.signed(), row.verdict),
            *(
                percent(row.spread if row.results[1:] else None),
                percent(sum(validated) / len(validated) if validated else None),
            ),
            *(percent(row.metrics["balanced_accuracy"]), percent(row.metrics["macro_f1"])),
            millions(row.results[0].training["parameters"]),
        ]

    first = [label, percent(chosen.score), chosen.interval.span(), *[""] * 4]
    first += [percent(metrics["balanced_accuracy"]), percent(metrics["macro_f1"]), ""]
    rows = [first, *map(cells, comparison.rows), ["chance", percent(chosen.chance), *[""] * (len(columns) - 2)]]
    shown = slice(BRIEF_COLUMNS if brief else None)
    return Table("comparison", columns[shown], [row[shown] for row in rows], marked=0, printed=PRINTED_COLUMNS)


def store_table(comparison: Comparison) -> Table:
    """Like for like: the same decoder, streams and settings on the features of two stores."""
    rows = [
        [row.label, difference.signed(), twin.label, difference.verdict]
        for row, twin, difference in comparison.store_differences()
    ]
    return Table("stores", ["Model", "Difference", "Against", "Verdict"], rows)
