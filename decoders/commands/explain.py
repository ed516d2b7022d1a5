"""`msf explain`: fit the x-features of a run's classes, measure them, and show them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msf.decoders.reports.explanation import write_explanation_report
from msf.decoders.runs.folder import SEEN_FILE
from msf.decoders.runs.inference import requests_for
from msf.decoders.runs.run import Run, load_run
from msf.decoders.settings import with_settings
from msf.decoders.xnn.hidden import read_head
from msf.decoders.xnn.parts import PARTS_NAME, read_parts
from msf.decoders.xnn.settings import ExplainSettings
from msf.decoders.xnn.sides import Side, sides_of
from msf.decoders.xnn.srae import METHODS, Explainer, Problem, fit_explainer, raw_explainer
from msf.decoders.xnn.subjects import Subject
from msf.decoders.xnn.table import measure
from msf.pipeline.cluster.compute import Compute
from msf.pipeline.encoder.schedule import compute_features
from msf.pipeline.features import why_empty
from msf.pipeline.store.store import is_store
from msf.pipeline.system.arguments import as_paths, command, split_names
from msf.pipeline.system.errors import MsfError, UsageError, check_choice, check_seed, preview
from msf.pipeline.system.files import PathLike, read_json, write_json
from msf.pipeline.system.log import count, log, warn_of
from msf.pipeline.system.outputs import refuse_to_replace

SHOWN_CLASSES, MAX_NEW_CLIPS = 20, 200
RAW = "Z"
MOVED = "The media cannot be read, so there are no heatmaps. If they have moved, --source DIR says where to."
REFITTED = (
    "This decoder was refitted on its test clips, so they are new only to the explanation, and show few mistakes. "
    "For its mistakes, name new clips, or explain a run of `msf train-decoder`."
)


@dataclass(frozen=True)
class Explanation:
    path: Path
    explainer: Explainer
    metrics: dict[str, Any]


@command
def explain(
    run: PathLike | Run,
    output: PathLike,
    *,
    sources: PathLike | Sequence[PathLike] | None = None,
    classes: str | Sequence[str] | None = None,
    method: str = "SRAE",
    baselines: bool = False,
    parts: PathLike | None = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    store: PathLike | None = None,
    source: PathLike | None = None,
    overwrite: bool = False,
) -> Explanation:
    """Write report.html and metrics.json. `sources` are new clips to explain; `classes` are those to show."""
    check_seed(seed)
    method = {name.lower(): name for name in METHODS}.get(method.lower(), method)
    check_choice("method", method, METHODS)
    chosen, folder = with_settings(ExplainSettings, settings), Path(output)
    model = run if isinstance(run, Run) else load_run(run)
    if not any(recipe.encoding for recipe in model.recipes):
        raise MsfError(f"{model.path} cannot be explained: none of its streams comes from a backbone that msf ran.")
    if folder.resolve() == model.path.resolve():
        raise UsageError(f"{output} is the run itself, whose report and metrics would be lost; name another folder.")
    refuse_to_replace(folder, overwrite=overwrite)
    named = _class_numbers(model, classes)
    if store is None and not is_store(model.store_path):
        raise MsfError(f"the run's store is no longer at {model.store_path}; --store says where it is.")
    sides = sides_of(model, model.open_store(store), source)
    labels = _shown_classes(sides["train"], named, chosen.x_features)
    places = _parts(sides, parts, source)
    new = _new_subjects(model, as_paths(sources))

    started, train = time.monotonic(), sides["train"]
    head = read_head(model.classifier, model.align(train.subject(0).streams))
    problem = Problem(train.hidden, head, train.belongs, chosen)
    explainers = {method: fit_explainer(problem, method, chosen, seed)}
    fit_seconds = time.monotonic() - started
    explainers |= {name: fit_explainer(problem, name, chosen, seed) for name in METHODS if baselines and name != method}
    explainers[RAW] = raw_explainer(problem, chosen.x_features)

    limit = chosen.measured * (1 if model.clip_s else 10)
    every = named or range(len(model.classes))
    table = {
        name: measure(side, explainers, side.spread(limit, every), places, with_deletion=name == "test")
        for name, side in sides.items()
    }
    metrics: dict[str, Any] = table["test"][method] | {f"{name}_clips": len(side.clips) for name, side in sides.items()}
    facts = {"method": method, "fit_seconds": fit_seconds, "seed": seed, "settings": asdict(chosen), "table": table}
    metrics |= facts | {"warnings": _warnings(sides)}
    warn_of(metrics["warnings"])
    write_explanation_report(folder, explainers[method], sides, labels, new, metrics)
    write_json(folder / "metrics.json", metrics)
    return Explanation(folder, explainers[method], metrics)


def _warnings(sides: Mapping[str, Side]) -> list[str]:
    train, test = sides["train"], sides["test"]
    has_media = any(clip.path_under(train.source).exists() for clip in train.clips[:: len(train.clips) // 20 + 1])
    is_refitted = {clip.key for clip in test.clips} <= set(read_json(train.run.path / SEEN_FILE)["keys"])
    return [MOVED] * (not has_media) + [REFITTED] * is_refitted


def _class_numbers(run: Run, classes: str | Sequence[str] | None) -> list[int]:
    numbers = []
    for given in [classes] if isinstance(classes, str) else classes or ():
        for name in split_names(given) if run.class_number(given) is None else [given]:  # a name may hold a comma
            if (number := run.class_number(name)) is None:
                check_choice("class", name, run.classes)
            else:
                numbers.append(number)
    return list(dict.fromkeys(numbers))


def _shown_classes(train: Side, named: Sequence[int], fewest: int) -> list[int]:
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


def _parts(
    sides: Mapping[str, Side], given: PathLike | None, source: PathLike | None
) -> dict[str, NDArray[np.float64]]:
    clips = [clip for side in sides.values() for clip in side.clips]
    path = Path(given) if given else Path(source or clips[0].listing.source.root, PARTS_NAME)
    return read_parts(path, list(dict.fromkeys(clip.clip.file for clip in clips))) if given or path.is_file() else {}


def _new_subjects(run: Run, sources: Sequence[PathLike]) -> list[Subject]:
    names = {order: name + order.segment.suffix for source in sources for name, order in requests_for(run, source)}
    if len(names) > MAX_NEW_CLIPS:
        raise UsageError(f"{len(names):,} new clips are past the limit of {MAX_NEW_CLIPS} a report.")
    with compute_features(list(names), Compute()) as results:
        outcomes = dict(pair for finished in results for pair in finished)
    subjects = []
    for order, name in names.items():
        if isinstance(outcome := outcomes[order], str) or why_empty(outcome):
            raise MsfError(f"cannot explain {name}: {outcome if isinstance(outcome, str) else why_empty(outcome)}.")
        subjects.append(Subject(name, order.path, order.segment, outcome))
    return subjects
