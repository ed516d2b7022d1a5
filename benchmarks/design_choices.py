"""What each part of the default decoder is worth, on validation clips only.

Each outer split's training clips are dealt into four inner folds, and a model is scored on its inner fold after its
last epoch. No outer test clip is read.
"""

from dataclasses import replace

import numpy as np
import torch
from common import arguments, show, store_of

from msf.decoders.catalogue import configure
from msf.decoders.data.cache import open_cache
from msf.decoders.data.examples import Examples, labelled_clips
from msf.decoders.learning.classification import Assignment, TrainingData, train_models
from msf.decoders.splits.folds import deal
from msf.decoders.splits.plan import EvaluationPlan
from msf.pipeline import Store
from msf.pipeline.system.devices import choose_device, training_dtype

INNER_FOLDS = 4
VARIANTS = [
    ("linear", {}),
    ("stochastic", {}),
    ("stochastic", {"test_gate": "probabilities"}),
    ("stochastic", {"test_gate": "sampled"}),
    ("stochastic", {"entropy_weight": 0.1, "test_gate": "probabilities"}),
    ("anchored", {}),
    ("anchored", {"skip": 0}),
    ("anchored", {"skip": 1}),
    ("anchored", {"pooling": "last"}),
    ("anchored", {"stream_loss": 1}),
    ("anchored", {"differences": True}),
    ("anchored", {"averaging": 0.3}),
    ("bilinear", {}),
    ("bilinear", {"skip": 0.5}),
]


def main() -> None:
    options, device = arguments(__doc__), choose_device()
    problems = []
    for name, lists in (("ucf12", [options.data / "ucf-lists"]), ("ut-interaction", [])):
        store = Store(store_of(options, name))
        plan = EvaluationPlan.of(Examples.of(store, labelled_clips(store, store.streams)), test_lists=lists)
        assignments = []
        for split in plan.splits:
            rest = split.train_and_val
            parts = deal(plan.examples.labels, plan.grouping.groups, rest, INNER_FOLDS)
            assignments += [
                Assignment(len(assignments) + k, rest[parts != k], rest[parts == k]) for k in range(INNER_FOLDS)
            ]
        problems.append((store, plan, assignments))
    show("decoder", "settings", "ucf12", "ut-interaction")
    for decoder, settings in VARIANTS:
        scores = []
        for store, plan, assignments in problems:
            config = configure(store, decoder, [], settings | {"retrain": False})
            cache = open_cache(store, plan.examples.labels.keys, config)
            cache.load(device, training_dtype(device))
            labels = plan.examples.labels
            to_the_end = [replace(assignment, epoch=config.epochs) for assignment in assignments]
            models = train_models(TrainingData(cache, labels, plan.grouping.groups), config, to_the_end)
            of_folds = [
                labels.task.score(model.val_logits[config].numpy(), labels.targets(assignment.val))
                for model, assignment in zip(models, assignments, strict=True)
            ]
            scores.append(100 * np.mean(of_folds))
        show(
            decoder,
            ", ".join(f"{key}={value}" for key, value in settings.items()),
            *(f"{score:.1f}" for score in scores),
        )


if __name__ == "__main__":
    torch.set_num_threads(1)
    main()
