"""Finds the last commit of many files in one walk, as `git log -1 -- FILE` does for one."""

import heapq
import json
import os
import stat
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import cast

from dulwich.diff_tree import tree_changes
from dulwich.errors import NotTreeError
from dulwich.object_store import tree_lookup_path
from dulwich.objects import Commit, ObjectID, SubmoduleEncountered
from dulwich.repo import Repo

Times = dict[str, int]


def entry_at(repo: Repo, commit: Commit, path: str) -> tuple[int, ObjectID] | None:
    """The mode and the id of what a commit has at a path."""
    try:
        return tree_lookup_path(repo.object_store.__getitem__, commit.tree, os.fsencode(path))
    except (KeyError, NotTreeError, SubmoduleEncountered):
        return None


def tree_at(repo: Repo, commit: Commit, folder: str) -> ObjectID | None:
    found = entry_at(repo, commit, folder) if folder else (stat.S_IFDIR, commit.tree)
    return found[1] if found and stat.S_ISDIR(found[0]) else None


def last_changes(
    repo: Repo, head: Commit, folder: str, paths: Collection[str], cache: Path
) -> Times:
    """When each of the folder's files was last committed, unless a shallow clone hides that.

    The result is kept in `cache`, so that the next walk ends at this commit.
    """
    earlier: dict[str, Times] = {}
    with suppress(OSError, ValueError):
        earlier = json.loads(cache.read_text())
    times, shallow = Times(), repo.get_shallow()
    # Each path follows the first parent that has the same file, until none has.
    waiting, queue = {head.id: set(paths)}, [(0, head.id)]
    while queue:
        id = heapq.heappop(queue)[1]
        commit, unsettled = cast(Commit, repo[id]), waiting.pop(id)
        if (known := earlier.get(id.decode())) and unsettled <= known.keys():
            times |= {path: known[path] for path in unsettled}
            continue
        if id in shallow:
            continue
        for parent in (cast(Commit, repo[each]) for each in commit.parents):
            same, unsettled = unsettled, unsettled & _changed(repo, parent, commit, folder)
            same -= unsettled
            if parent.id in waiting:
                waiting[parent.id] |= same
            elif same:
                waiting[parent.id] = same
                heapq.heappush(queue, (-parent.commit_time, parent.id))
            if not unsettled:
                break
        times |= dict.fromkeys(unsettled, commit.commit_time)
    with NamedTemporaryFile("w", dir=cache.parent, delete=False) as file:
        json.dump({head.id.decode(): times}, file)
    Path(file.name).replace(cache)
    return times


def _changed(repo: Repo, before: Commit, after: Commit, folder: str) -> set[str]:
    trees = (tree_at(repo, commit, folder) for commit in (before, after))
    changes = tree_changes(repo.object_store, next(trees), next(trees))
    return {os.fsdecode(change.new.path) for change in changes if change.new}
