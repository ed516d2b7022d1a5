"""The sections about classes: the confusion matrix, and each class's figures."""

import numpy as np

from msf.decoders.reports.page.document import Section
from msf.decoders.reports.page.figures import SHADES, Figure, short
from msf.decoders.reports.page.tables import Table, percent
from msf.decoders.runs.pooled import PooledResults
from msf.decoders.scores.metrics import class_scores
from msf.decoders.task import SingleLabel

NAMED_CLASSES = 30  # beyond this, names do not fit on an axis
COUNTED_CLASSES = 15
SHOWN_PAIRS = 15


def class_sections(results: PooledResults) -> list[Section]:
    return ([_confusion(results)] if results.task == SingleLabel() else []) + [_each_class(results)]


def _confusion(results: PooledResults) -> Section:
    classes = results.examples.labels.classes
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, (results.targets.argmax(1), results.probabilities.argmax(1)), 1)
    shares = counts / counts.sum(1, keepdims=True).clip(min=1)
    figure = Figure("confusion", "The confusion matrix")
    with figure.axes(5.4 if len(classes) > 6 else 4) as (axes,):
        axes.imshow(shares**0.5, cmap=SHADES, vmin=0, vmax=1, interpolation="none")
        axes.set(xlabel="predicted", ylabel="labelled")
        if len(classes) <= NAMED_CLASSES:
            names, size = [short(name, 20) for name in classes], 9 if len(classes) <= COUNTED_CLASSES else 6
            axes.set_xticks(range(len(classes)), names, rotation=50, ha="right", rotation_mode="anchor", size=size)
            axes.set_yticks(range(len(classes)), names, size=size)
        for row, column in np.argwhere(counts) if len(classes) <= COUNTED_CLASSES else ():
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", size=8)
    wrong = counts - np.diag(counts.diagonal())
    pairs = [np.unravel_index(at, wrong.shape) for at in np.argsort(-wrong, axis=None, kind="stable")[:SHOWN_PAIRS]]
    rows = [[classes[a], classes[b], str(counts[a, b]), percent(shares[a, b])] for a, b in pairs if wrong[a, b]]
    table = Table("confusions", ["Labelled", "Predicted", "Clips", "% of the class"], rows)
    text = "Classes in alphabetical order; the stronger the shade, the larger the share of the row."
    return Section("Confusions", text, [figure, table] if rows and len(classes) > COUNTED_CLASSES else [figure])


def _each_class(results: PooledResults) -> Section:
    classes = results.examples.labels.classes
    figures = class_scores(results.task.decide(results.probabilities), results.targets)
    rows = [
        [
            classes[at],
            str(figures["clips"][at]),
            *(percent(figures[name][at]) for name in ("recall", "precision", "f1")),
        ]
        for at in np.argsort(figures["f1"], kind="stable")
        if figures["clips"][at]
    ]
    columns = ["Class", "Test clips", "Recall", "Precision", "F1"]
    return Section("Each class", "In percent, the weakest class first.", [Table("classes", columns, rows)])
