"""`msf explain`: fit the x-features of a run's classes, measure them, and show them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from msf.decoders.reports.explanation import write_explanation_report
from msf.decoders.runs.notebook import ShowsReport
from msf.decoders.runs.run import Run, load_run
from msf.decoders.settings import with_settings
from msf.decoders.xnn.classes import class_numbers, shown_classes
from msf.decoders.xnn.clips import explained_splits, new_clips, part_locations
from msf.decoders.xnn.hidden import read_head
from msf.decoders.xnn.inputs import ExplainerInputs
from msf.decoders.xnn.measures import heatmaps_hold, measure
from msf.decoders.xnn.settings import ExplainSettings
from msf.decoders.xnn.srae import METHODS, Explainer, fit_explainer, raw_explainer
from msf.pipeline.store.store import is_store
from msf.pipeline.system.arguments import as_paths, command
from msf.pipeline.system.errors import MsfError, check_choice, check_seed
from msf.pipeline.system.files import PathLike, write_json
from msf.pipeline.system.log import log, warnings_so_far
from msf.pipeline.system.outputs import refuse_to_replace

RAW = "Z"
MOVED = "the media cannot be read, so there are no heatmaps. If they have moved, --source DIR says where to."
NO_TEST_CLIPS = (
    "the model was trained on all the run's clips, so none is shown as a test, and the measures are of training clips. "
    "To see it on unseen ones, name new clips, or train again."
)
UNRELIABLE = "hiding the heatmaps' bright regions did no more than hiding random ones, so do not rely on them."


@dataclass(frozen=True)
class Explanation(ShowsReport):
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
    final = run if isinstance(run, Run) else load_run(run)
    model = final.held_out()
    if not any(recipe.encoding for recipe in model.recipes):
        raise MsfError(f"{model.path} cannot be explained: none of its streams comes from a backbone that msf ran.")
    inputs = [final.path, model.path, store, model.store_path, source, parts, *as_paths(sources)]
    refuse_to_replace(folder, overwrite=overwrite, inputs=inputs)
    named = class_numbers(model, classes)
    if store is None and not is_store(model.store_path):
        raise MsfError(f"the run's store is no longer at {model.store_path}; --store says where it is.")
    splits = explained_splits(model, model.open_store(store), source, final.path / "predictions.csv")
    if "train" not in splits:
        raise MsfError(f"{model.path} was made from words alone, and explaining needs labelled training clips.")
    if model is not final:
        log.info(
            f"{final.path} was trained on every clip, so this explains the model that was tested on its first fold."
        )
    if "test" not in splits:
        log.warning(NO_TEST_CLIPS)
    if not splits["train"].has_media():
        log.warning(MOVED)
    measured = "test" if "test" in splits else "train"
    labels = shown_classes(splits["train"], named, chosen.x_features)
    places = part_locations(splits, parts, source)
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
        name: measure(split, explainers, split.spread(limit, every), places, with_deletion=name == measured)
        for name, split in splits.items()
    }
    metrics: dict[str, Any] = {
        **table[measured][method],
        "measured_on": measured,
        "is_held_out_model": model is not final,
    }
    metrics |= {f"{name}_clips": len(splits[name].clips) if name in splits else 0 for name in ("train", "test")}
    metrics |= {"method": method, "fit_seconds": fit_seconds, "seed": seed, "settings": asdict(chosen), "table": table}
    if "drop_hottest" in metrics and not heatmaps_hold(metrics):
        log.warning(UNRELIABLE)
    write_json(folder / "metrics.json", metrics := metrics | {"warnings": warnings_so_far()})
    write_explanation_report(folder, explainers[method], splits, labels, new, metrics, final.path)
    return Explanation(folder, explainers[method], metrics)
