"""`msf explain`: fit the x-features of a run's classes, measure them, and show them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from msf.decoders.reports.explanation import write_explanation_report
from msf.decoders.runs.folder import SEEN_FILE
from msf.decoders.runs.run import Run, load_run
from msf.decoders.settings import with_settings
from msf.decoders.xnn.classes import class_numbers, shown_classes
from msf.decoders.xnn.clips import ExplainedSplit, explained_splits, new_clips
from msf.decoders.xnn.hidden import read_head
from msf.decoders.xnn.inputs import ExplainerInputs
from msf.decoders.xnn.measures import measure
from msf.decoders.xnn.parts import parts_of
from msf.decoders.xnn.settings import ExplainSettings
from msf.decoders.xnn.srae import METHODS, Explainer, fit_explainer, raw_explainer
from msf.pipeline.store.store import is_store
from msf.pipeline.system.arguments import as_paths, command
from msf.pipeline.system.errors import MsfError, UsageError, check_choice, check_seed
from msf.pipeline.system.files import PathLike, read_json, write_json
from msf.pipeline.system.log import warn_of
from msf.pipeline.system.outputs import refuse_to_replace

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
    named = class_numbers(model, classes)
    if store is None and not is_store(model.store_path):
        raise MsfError(f"the run's store is no longer at {model.store_path}; --store says where it is.")
    splits = explained_splits(model, model.open_store(store), source)
    labels = shown_classes(splits["train"], named, chosen.x_features)
    places = parts_of(splits, parts, source)
    new = new_clips(model, as_paths(sources))

    started, train = time.monotonic(), splits["train"]
    head = read_head(model.classifier, model.align(train.explained(0).streams))
    prepared = ExplainerInputs(train.hidden, head, train.belongs, chosen)
    explainers = {method: fit_explainer(prepared, method, chosen, seed)}
    fit_seconds = time.monotonic() - started
    explainers |= {
        name: fit_explainer(prepared, name, chosen, seed) for name in METHODS if baselines and name != method
    }
    explainers[RAW] = raw_explainer(prepared, chosen.x_features)

    limit = chosen.measured * (1 if model.clip_s else 10)
    every = named or range(len(model.classes))
    table = {
        name: measure(split, explainers, split.spread(limit, every), places, with_deletion=name == "test")
        for name, split in splits.items()
    }
    metrics: dict[str, Any] = table["test"][method] | {
        f"{name}_clips": len(split.clips) for name, split in splits.items()
    }
    facts = {"method": method, "fit_seconds": fit_seconds, "seed": seed, "settings": asdict(chosen), "table": table}
    metrics |= facts | {"warnings": _warnings(splits)}
    warn_of(metrics["warnings"])
    write_explanation_report(folder, explainers[method], splits, labels, new, metrics)
    write_json(folder / "metrics.json", metrics)
    return Explanation(folder, explainers[method], metrics)


def _warnings(splits: Mapping[str, ExplainedSplit]) -> list[str]:
    train, test = splits["train"], splits["test"]
    has_media = any(clip.path_under(train.source).exists() for clip in train.clips[:: len(train.clips) // 20 + 1])
    is_refitted = {clip.key for clip in test.clips} <= set(read_json(train.run.path / SEEN_FILE)["keys"])
    return [MOVED] * (not has_media) + [REFITTED] * is_refitted
