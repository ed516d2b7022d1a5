"""Gathering things that arrive one by one into the sets that need them, holding each no longer than it must."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable


class Assembly[Key: Hashable, Value]:
    def __init__(self, wanted: Iterable[tuple[Key, ...]]) -> None:
        self.users: defaultdict[Key, list[tuple[Key, ...]]] = defaultdict(list)
        for keys in dict.fromkeys(wanted):
            for key in dict.fromkeys(keys):
                self.users[key].append(keys)
        self.uses_left = Counter({key: len(users) for key, users in self.users.items()})
        self.held: dict[Key, Value] = {}

    def __contains__(self, key: Key) -> bool:
        return key in self.users

    def add(self, key: Key, value: Value) -> list[tuple[tuple[Key, ...], list[Value]]]:
        """The sets that `value` completes, each with its values."""
        if key not in self.users:
            return []
        self.held[key] = value
        complete = [keys for keys in self.users[key] if all(other in self.held for other in keys)]
        sets = [(keys, [self.held[other] for other in keys]) for keys in complete]
        for other in (other for keys in complete for other in dict.fromkeys(keys)):
            self.uses_left[other] -= 1
            if not self.uses_left[other]:
                del self.held[other]
        return sets
