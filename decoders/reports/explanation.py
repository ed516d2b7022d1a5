"""The report of an explanation: single clips first, mistakes foremost, then each class's x-features."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from msf.decoders.reports.heat import clip_card, example_cards
from msf.decoders.reports.page.document import Gallery, Page, Section
from msf.decoders.reports.page.tables import Table, percent
from msf.decoders.xnn.clips import ExplainedClip, ExplainedSplit
from msf.decoders.xnn.srae import Explainer
from msf.pipeline.datasets.labels import plain_spelling
from msf.pipeline.system.log import count, progress

COLUMNS = {"f_reg": "F_reg", "f_cls": "F_cls, %", "lead": "Lead", "o1": "O1", "o2": "O2", "locality": "Locality"}
FEWEST_RIGHT = 3  # shown clips, however many mistakes there are
READING = (
    "The number beside an x-feature is what it adds to the class's logit, above that of an absent class. "
    "Heat marks what raises the x-feature. In flow, mid grey is no motion."
)


def write_explanation_report(
    folder: Path,
    explainer: Explainer,
    splits: Mapping[str, ExplainedSplit],
    labels: Sequence[int],
    new: Sequence[ExplainedClip],
    metrics: Mapping[str, Any],
) -> None:
    run, settings = splits["train"].run, metrics["settings"]
    wrong, right = _shown_clips(splits["test"], labels, settings["shown"])
    groups = {"New clips": new, "Mistakes": wrong, "Right predictions": right}
    sections = []
    with progress("Drawing", sum(map(len, groups.values())) + len(labels), "items") as advance:
        for title, clips in groups.items():
            cards = []
            for clip in clips:
                cards.append(clip_card(run, explainer, clip))
                advance(1)
            sections += [Section(title, READING, [Gallery(cards, card_rem=100)])] if cards else []
        sections.append(_measures_section(metrics))
        for label in labels:
            sections.append(_class_section(splits["train"], explainer, label, settings["examples"]))
            advance(1)
    tiles = [
        (f"{percent(metrics['f_cls'])} %", f"of {count(metrics['test_clips'], 'test clip')} keep their class (F_cls)"),
        (f"{metrics['f_reg']:.2f}", "of a logit stays unexplained, on average (F_reg)"),
    ]
    if "drop_hottest" in metrics:
        drops = f"{metrics['drop_hottest']:.2f} : {metrics['drop_random']:.2f}"
        tiles.append((drops, "deviations that an x-feature falls without its hottest places : without random ones"))
    name = run.path.resolve().parent.name + "'s winner" if "fold_winners" in run.metrics else run.path.resolve().name
    lead = (
        f"The {run.config.decoder} decoder on {', '.join(run.config.streams)}, as a sum of "
        f"{count(explainer.v.shape[1], 'x-feature')} for each class, by {metrics['method']}. "
        "They explain the decoder, right or wrong."
    )
    Page(f"Why {name} decides as it does", lead, tiles, sections, metrics["warnings"]).write(folder / "report.html")


def measures_table(table: Mapping[str, Mapping[str, Mapping[str, float]]]) -> Table:
    keys = [key for key in COLUMNS if key in next(iter(table["test"].values()))]
    rows = [
        [
            method,
            split,
            *(
                percent(measures.get(key)) if key == "f_cls" or key not in measures else f"{measures[key]:.3f}"
                for key in keys
            ),
        ]
        for method in table["test"]
        for split, methods in table.items()
        if (measures := methods[method]).keys() & set(keys)
    ]
    return Table("explanation", ["Method", "Clips", *(COLUMNS[key] for key in keys)], rows)


def _measures_section(metrics: Mapping[str, Any]) -> Section:
    text = (
        "F_reg is the mean error of the logits, and F_cls the agreement with the decoder's class. Lead is the largest "
        "x-feature's share of a prediction. O1 and O2 grow as a "
        "class's heatmaps look alike, and locality as one spreads over many parts; lower is better. These are over "
        f"{count(metrics['heatmap_clips'], 'test clip')}, and about as many training clips. Z is a baseline: the "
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
    adds = features * explainer.v[label]
    tops = members[features.topk(min(examples, len(members)), dim=0).indices.T].tolist()
    cards = example_cards(train, explainer, label, tops, adds.mean(0).tolist())
    order = torch.argsort(adds.mean(0), descending=True).tolist()
    text = f"Of this class's {count(len(members), 'training clip')}, those that excite each x-feature most."
    return Section(train.run.classes[label], text, [Gallery([cards[feature] for feature in order], card_rem=20)])
