"""Tells an unchanged container without unpacking it.

A corpus holds only the members, so each member's stamp describes its container.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby

from corrie.corpus.write.puts import LastSynced
from corrie.host.spill import SpillDict

Members = dict[str, LastSynced]


@dataclass(frozen=True)
class Complete:
    """A container of which the corpus has every member, as of this hash and stamp."""

    path: str
    hash: str
    stamp: str
    members: Members


def of_member(count: int, hash: str, stamp: str) -> str:
    """The stamp for each of the `count` members of a container with that hash and stamp."""
    return f"{count}:{hash}:{stamp}"


def of_files(known: Mapping[str, LastSynced]) -> Iterator[tuple[str, str]]:
    """The path and the stamp of each listed file that the corpus has whole."""
    yield from ((path, each.stamp) for path, each in known.items() if not each.containers)
    yield from ((path, each.stamp) for path, each in complete(by_container(known)).items())


def by_container(known: Mapping[str, LastSynced]) -> Mapping[str, Members]:
    """The documents that are members, by their outermost container."""
    found = SpillDict[Members]()
    members = ((path, document) for path, document in known.items() if document.containers)
    for container, some in groupby(members, lambda member: member[1].containers[0]):
        found[container] = found.get(container, {}) | dict(some)
    return found


def complete(containers: Mapping[str, Members]) -> Mapping[str, Complete]:
    """By path. One with a member that failed or was removed is not, so it is unpacked again."""
    found = SpillDict[Complete]()
    for path, members in containers.items():
        stamp, *others = {member.stamp for member in members.values()}
        if not others and stamp.startswith(f"{len(members)}:"):
            _, hash, stamp = stamp.split(":", 2)
            found[path] = Complete(path, hash, stamp, members)
    return found
