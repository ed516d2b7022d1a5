"""Learned shapes against square, dilated and random ones: five folds, three seeds, paired intervals."""

from common import arguments, msf, show, store_of

from msf.decoders import ablate

GRID = {
    "decoder": "shaped-cnn",
    "shape": ["learned", "square", "dilated", "random"],
    "seeds": [0, 1, 2],
    "retrain": False,
}


def percent(interval, sign=""):
    return f"{100 * interval.value:{sign}.1f} ({interval.span(sign)})"


options = arguments(__doc__, workers=2)
show("Data", "Shape", "Accuracy", "Learned less this")
for name in ("esc10", "birdsong"):
    store = store_of(options, name)
    comparison = ablate(store, options.work / f"{name}-shapes", grid=GRID, workers=options.workers).comparison
    rows, bootstrap = comparison.rows, comparison.chosen.bootstrap
    (learned,) = (row for row in rows if row.variant.config.shape == "learned")
    for row in rows:
        lead = bootstrap.interval(learned.score.value - row.score.value, learned.resampled - row.resampled, (-1, 1))
        show(name, row.variant.config.shape, percent(row.score), percent(lead, "+") if row is not learned else "")
    timing = msf("shape-filters", store, "-o", options.work / f"{name}-filters", "--overwrite")
    show(name, "`msf shape-filters`", f"{timing.seconds:.1f} s", "")
