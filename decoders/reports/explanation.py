"""The report of an explanation: single clips first, mistakes foremost, then each class's x-features."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msf.decoders.reports.heat import clip_card, contributing, example_cards
from msf.decoders.reports.page.document import Gallery, Page, Section
from msf.decoders.reports.page.tables import Table, percent
from msf.decoders.xnn.clips import ExplainedClip, ExplainedSplit
from msf.decoders.xnn.measures import heatmaps_hold
from msf.decoders.xnn.srae import Explainer
from msf.pipeline.datasets.labels import plain_spelling
from msf.pipeline.system.log import count, progress

COLUMNS = {"f_reg": "F_reg", "f_cls": "F_cls, %", "lead": "Lead", "o1": "O1", "o2": "O2", "locality": "Locality"}
FEWEST_RIGHT = 3  # shown clips, however many mistakes there are
READING = (
    "Points are the model's evidence for a class, above that for a class that is absent. The bright regions are "
    "those that raise a concept. Under each picture is whether their look or their motion did it, and when."
)
HELD_OUT = (
    " The model that `predict` uses was trained on every clip, so this page is about the one that was tested on the "
    "first fold. It never saw the test clips below, and may now and then decide differently."
)
MAX_RATIO = 10


def write_explanation_report(
    folder: Path,
    explainer: Explainer,
    splits: Mapping[str, ExplainedSplit],
    labels: Sequence[int],
    new: Sequence[ExplainedClip],
    metrics: Mapping[str, Any],
    run_path: Path,
) -> None:
    run, settings = splits["train"].run, metrics["settings"]
    wrong, right = _shown_clips(splits["test"], labels, settings["shown"]) if "test" in splits else ([], [])
    groups = {"New clips": new, "Mistakes": wrong, "Right predictions": right}
    sections = []
    with progress("Drawing", sum(map(len, groups.values())) + len(labels), "items") as advance:
        for title, clips in groups.items():
            cards = []
            for clip in clips:
                cards.append(clip_card(run, explainer, clip))
                advance(1)
            sections += [Section(title, READING, [Gallery(cards, card_rem=100)])] if cards else []
        for label in labels:
            sections.append(_class_section(splits["train"], explainer, label, settings["examples"]))
            advance(1)
    sections.append(_measures_section(metrics))
    lead = (
        f"The model's evidence for each class is split into at most {count(explainer.v.shape[1], 'concept')}, which "
        "are found without labels and have no names: their pictures show what they respond to. They show what the "
        "model relies on, whether it is right or wrong, and not what truly sets the classes apart. "
        f"The model is the {run.config.decoder} decoder on {', '.join(run.config.streams)}."
    )
    lead += HELD_OUT * metrics["is_held_out_model"]
    path = run_path.resolve()
    name = f"{path.parent.name}'s best model" if path.name == "best" else path.name
    page = Page(f"Why {name} decides as it does", lead, _tiles(metrics), sections, metrics["warnings"])
    page.write(folder / "report.html")


def _tiles(metrics: Mapping[str, Any]) -> list[tuple[str, str]]:
    noun, clips = _clip_noun(metrics), metrics[f"{metrics['measured_on']}_clips"]
    agreement = f"of {count(clips, noun)} get the same class from the concepts as from the model"
    tiles = [(f"{100 * metrics['f_cls']:.0f} %", agreement)]
    if heatmaps_hold(metrics):
        ratio = metrics["drop_hottest"] / max(metrics["drop_random"], 1e-9)
        text = "Hiding a concept's bright regions weakens it this many times as much as hiding random ones"
        value = f"{ratio:.1f}" if ratio <= MAX_RATIO else f"Over {MAX_RATIO}"
        tiles.append((value, f"{text}, in {count(metrics['heatmap_clips'], noun)}"))
    return tiles


def _clip_noun(metrics: Mapping[str, Any]) -> str:
    return "test clip" if metrics["measured_on"] == "test" else "training clip"


def measures_table(table: Mapping[str, Mapping[str, Mapping[str, float]]]) -> Table:
    *_, last = table.values()
    keys = [key for key in COLUMNS if key in next(iter(last.values()))]
    rows = [
        [
            method,
            split,
            *(
                percent(measures.get(key)) if key == "f_cls" or key not in measures else f"{measures[key]:.3f}"
                for key in keys
            ),
        ]
        for method in last
        for split, methods in table.items()
        if (measures := methods[method]).keys() & set(keys)
    ]
    return Table("explanation", ["Method", "Clips", *(COLUMNS[key] for key in keys)], rows)


def _measures_section(metrics: Mapping[str, Any]) -> Section:
    text = (
        f"For specialists. The concepts are the x-features of {metrics['method']}, and a point is a unit of logit. "
        "F_reg is the mean error of the logits, and F_cls the agreement with the decoder's class. Lead is the largest "
        "x-feature's share of a prediction. O1 and O2 grow as a "
        "class's heatmaps look alike, and locality as one spreads over many parts; lower is better. These are over "
        f"{count(metrics['heatmap_clips'], _clip_noun(metrics))}. Z is a baseline: the "
        "decoder's most influential raw values."
    )
    return Section("How good the explanation is", text, [measures_table(metrics["table"])])


def _shown_clips(
    test: ExplainedSplit, labels: Sequence[int], limit: int
) -> tuple[list[ExplainedClip], list[ExplainedClip]]:
    """Mistakes, the surest first, and then right predictions of the classes in turn."""
    classes, shown = test.run.classes, {plain_spelling(test.run.classes[label]) for label in labels}
    truths = [set(map(plain_spelling, test.truths[clip.id].split(";"))) for clip in test.clips]
    given = [plain_spelling(classes[label]) for label in test.labels]
    order = test.hidden.logits.log_softmax(1).amax(1).argsort(descending=True).tolist()
    wrong = [at for at in order if given[at] not in truths[at] and shown & {given[at], *truths[at]}]
    wrong = wrong[: max(limit - FEWEST_RIGHT, min(limit, 1))]
    right = [at for at in test.spread(len(test.clips), labels) if given[at] in truths[at]][: limit - len(wrong)]
    return list(map(test.explained, wrong)), list(map(test.explained, right))


def _class_section(train: ExplainedSplit, explainer: Explainer, label: int, examples: int) -> Section:
    members = train.belongs[label].nonzero()[:, 0]
    features = explainer.encode(train.hidden.z[members])[label]  # (clips, n)
    adds = (features * explainer.v[label]).mean(0).tolist()
    tops = {
        at: members[features[:, at].topk(min(examples, len(members))).indices].tolist() for at in contributing(adds)
    }
    text = f"Of this class's {count(len(members), 'training clip')}, those that show each concept most strongly."
    text += f" Left out, as adding little or nothing: {count(len(adds) - len(tops), 'concept')}." * (
        len(tops) < len(adds)
    )
    return Section(
        train.run.classes[label], text, [Gallery(example_cards(train, explainer, label, tops, adds), card_rem=20)]
    )
