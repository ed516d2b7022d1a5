"""The talk's table: each method's faithfulness on all clips, and its heatmaps' measures on a sample of them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from msf.decoders.xnn.measures import deletion_drops, faithfulness, flattened, locality, orthogonality
from msf.decoders.xnn.sides import Side
from msf.decoders.xnn.srae import Explainer
from msf.decoders.xnn.subjects import heat_subject
from msf.pipeline.reader.process import survey
from msf.pipeline.system.log import progress

GRAD_CAM = "Grad-CAM"
Measures = dict[str, dict[str, float]]  # by method


def measure(
    side: Side,
    explainers: Mapping[str, Explainer],
    positions: Sequence[int],
    parts: Mapping[str, NDArray[np.float64]],
    *,
    with_deletion: bool,
) -> Measures:
    """Heatmaps are those of the class that the decoder gives. The first explainer gets the deletion test."""
    found: dict[str, defaultdict[str, list[float]]] = {name: defaultdict(list) for name in (*explainers, GRAD_CAM)}
    (first, main), *_ = explainers.items()
    with progress("Measuring heatmaps", len(positions), "clips") as advance:
        for position in positions:
            subject, label, file = side.subject(position), side.labels[position], side.clips[position].clip.file
            _, heated = heat_subject(side.run, subject, list(explainers.values()), label, with_grad_cam=True)
            advance(1)
            if not heated:
                continue
            counts = [*(explainer.v.shape[1] for explainer in explainers.values()), 1]
            for name, heats in zip(explainers, flattened(heated).split(counts), strict=False):
                for key, value in orthogonality(heats).items():
                    found[name][key].append(value)
            if file in parts and "rgb" in heated and len(heated["rgb"].pictures) == 1:
                size = survey(subject.path).size
                for name, heats in zip(found, heated["rgb"].heats[0].split(counts), strict=True):
                    if heats.any():
                        found[name]["locality"].append(locality(heats, parts[file], size))
            if with_deletion:  # of the x-feature that adds most
                feature = int(main.additions(side.hidden.z[[position]])[0, label].argmax())
                drops = deletion_drops(side.run, subject, heated, main, label, feature)
                for key, value in zip(("drop_hottest", "drop_random"), drops, strict=True):
                    found[first][key].append(value)
    return {
        name: (faithfulness(explainers[name], side.hidden) if name in explainers else {})
        | {key: float(np.mean(values)) for key, values in own.items()}
        | {"heatmap_clips": len(found[first].get("o1", ()))}
        for name, own in found.items()
    }
