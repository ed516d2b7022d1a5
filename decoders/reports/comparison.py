"""An ablation's main table (the paper's Table I), for the terminal and the report."""

from msf.decoders.ablation.comparison import Comparison, Row
from msf.decoders.reports.page.tables import Table, millions, percent


def comparison_table(comparison: Comparison, *, brief: bool = False) -> Table:
    several = len(comparison.stores) > 1
    name = comparison.study.examples.labels.task.score_name.replace("accuracy", "Accuracy")

    def cells(row: Row) -> dict[str, str]:
        config, score, difference = row.variant.config, row.score, row.difference
        is_winner, validated = row.variant == comparison.winner, [trial.training["val_score"] for trial in row.trials]
        shown = {
            **({"Store": comparison.stores[row.variant.store]} if several else {}),
            "Decoder": config.decoder,
            "Streams": "+".join(config.streams),
            **{setting: str(getattr(config, setting)) for setting in comparison.varied},
            "Validation": percent(None if None in validated else sum(validated) / len(validated)),
            f"{name} ± SD": f"{percent(score.value)} ± {percent(row.spread)}",
            "95 % interval": score.span(),
            "Against the winner": "" if is_winner else difference.signed(),
            "Verdict": "winner" if is_winner else row.verdict,
            "Balanced": percent(row.metrics["balanced_accuracy"]),
            "Macro-F1": percent(row.metrics["macro_f1"]),
            "Parameters": millions(row.trials[0].training["parameters"]),
        }
        return {
            key: text
            for key, text in shown.items()
            if not brief or key not in ("95 % interval", "Balanced", "Macro-F1")
        }

    rows = [cells(row) for row in comparison.rows]
    return Table(
        "comparison", list(rows[0]), [list(row.values()) for row in rows], comparison.whole.index(comparison.winner)
    )
