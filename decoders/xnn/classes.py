"""Which of a run's classes an explanation shows."""

from collections.abc import Sequence

from msf.decoders.runs.run import Run
from msf.decoders.xnn.clips import ExplainedSplit
from msf.pipeline.system.arguments import split_names
from msf.pipeline.system.errors import MsfError, check_choice, preview
from msf.pipeline.system.log import count, log

SHOWN_CLASSES = 20


def class_numbers(run: Run, classes: str | Sequence[str] | None) -> list[int]:
    numbers = []
    for given in [classes] if isinstance(classes, str) else classes or ():
        for name in split_names(given) if run.class_number(given) is None else [given]:  # a name may hold a comma
            if (number := run.class_number(name)) is None:
                check_choice("class", name, run.classes)
            else:
                numbers.append(number)
    return list(dict.fromkeys(numbers))


def shown_classes(train: ExplainedSplit, named: Sequence[int], fewest: int) -> list[int]:
    """Every class is fitted, since F_cls compares them all."""
    classes, sizes = train.run.classes, train.belongs.sum(1).tolist()
    asked = named or range(len(classes))
    enough = [label for label in asked if sizes[label] >= fewest]
    if few := [f"{classes[label]} ({sizes[label]})" for label in asked if sizes[label] < fewest]:
        reason = f"too few training clips for {count(fewest, 'x-feature')}: {preview(few)}"
        if not enough:
            raise MsfError(f"{reason}. Add clips, or lower x_features with --set.")
        log.warning(f"not shown, with {reason}.")
    if not named and len(enough) > SHOWN_CLASSES:
        log.info(f"Showing {SHOWN_CLASSES} of {len(enough)} classes; --classes chooses others.")
    return enough if named else enough[:SHOWN_CLASSES]
