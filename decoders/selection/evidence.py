"""Leaving a default only where held-out groups clearly favour something else.

On a few groups the best of many options is mostly the luckiest one, and does worse on new data than a sound default.
"""

from collections.abc import Callable, Hashable, Iterable
from functools import cache

import numpy as np

from msf.decoders.scores.metrics import Floats

FEWEST_GROUPS = 4
LEAST_GAIN = 0.02  # in the mean loss of a group, in nats


def is_clearly_lower(losses: Floats, than: Floats) -> bool:
    """A paired t-test over the groups' losses, one-sided at about 2.5 %."""
    gains, groups = than - losses, len(losses)
    if groups < FEWEST_GROUPS or not gains.mean() > LEAST_GAIN:
        return False
    critical_t = 2 + 3.5 / (groups - 1)
    return bool(gains.mean() > critical_t * gains.std(ddof=1) / np.sqrt(groups))


def improve[Option: Hashable](
    default: Option,
    changes: Callable[[Option], Iterable[Option]],
    group_losses: Callable[[Option], Floats],
    *,
    rounds: int = 3,
) -> Option:
    """Greedy search: in each round take the best of the `changes` that are clearly better, until there is none."""
    chosen, losses_of = default, cache(group_losses)
    for _ in range(rounds if len(losses_of(default)) >= FEWEST_GROUPS else 0):
        better = [option for option in changes(chosen) if is_clearly_lower(losses_of(option), losses_of(chosen))]
        if not better:
            break
        chosen = min(better, key=lambda option: losses_of(option).mean())
    return chosen
