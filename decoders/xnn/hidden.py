"""Z, the layer that is explained: all that a decoder's layers named `classify` read."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from msf.decoders.data.alignment import Aligned
from msf.decoders.data.batch import Batch
from msf.decoders.decoder import Decoder
from msf.decoders.learning.classifier import Classifier
from msf.decoders.task import Task
from msf.pipeline.system.errors import MsfError


@dataclass(frozen=True)
class Hidden:
    z: Tensor  # (clips, values)
    logits: Tensor  # (clips, classes)

    @classmethod
    def of(cls, classifier: Classifier, clips: Iterable[Aligned]) -> Hidden:
        with torch.no_grad():
            parts = [read_hidden(classifier.decoder, batch) for batch in classifier.batches(clips)]
        return cls(torch.cat([part.z for part in parts]), torch.cat([part.logits for part in parts]))

    def members(self, task: Task) -> Tensor:
        """(classes, clips): whether the decoder gives the class to the clip. No label is used."""
        best = nn.functional.one_hot(self.logits.argmax(1), self.logits.shape[1]).bool()
        return (best | torch.from_numpy(task.decide(task.probabilities(self.logits).numpy()))).T


def read_hidden(decoder: Decoder, batch: Batch) -> Hidden:
    """A layer that runs several times, as for sampled paths, gives its mean input."""
    logits, inputs = _run(decoder, batch)
    return Hidden(torch.cat([torch.stack(calls).mean(0)[0] for calls in inputs], dim=1), logits)


def read_head(classifier: Classifier, clip: Aligned) -> Tensor:
    """(values, classes): the derivative of the logits by Z, which is the same for every clip."""
    (batch,) = classifier.batches([clip])
    for features in batch.features:
        features.requires_grad_()
    logits, inputs = _run(classifier.decoder, batch)
    columns = [
        torch.cat([sum(torch.autograd.grad(logit, calls, retain_graph=True), torch.zeros(1))[0, 0] for calls in inputs])
        for logit in logits[0]
    ]
    return torch.stack(columns, dim=1)


def _run(decoder: Decoder, batch: Batch) -> tuple[Tensor, list[list[Tensor]]]:
    inputs: defaultdict[nn.Module, list[Tensor]] = defaultdict(list)
    layers = [layer for name, layer in decoder.named_modules() if name.rpartition(".")[2] == "classify"]
    hooks = [layer.register_forward_pre_hook(lambda module, given: inputs[module].append(given[0])) for layer in layers]
    try:
        logits = decoder(batch).logits[0]
    finally:
        for hook in hooks:
            hook.remove()
    if not inputs or any(calls[0].ndim != 3 for calls in inputs.values()):
        raise MsfError(f"{decoder.config.decoder} cannot be explained: it has no layer `classify` over whole clips.")
    return logits, list(inputs.values())
