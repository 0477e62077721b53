"""Where the labels of a Lance snapshot and today's rights disagree.

A commit labels its rows by the rights of that moment. Rights change with no commit, so a search
includes or excludes by key the revisions of the documents whose rights have changed since.
"""

from array import array
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corrie.access.principal import Principal
from corrie.catalog.database import batches
from corrie.corpus.acl import store as acl_store
from corrie.corpus.acl.rights import Audiences, is_among
from corrie.corpus.index.prefilter import UNSETTLED, Label, Prefilter, labels_for
from corrie.corpus.versions.versions import Version
from corrie.corpus.versions.whole_manifest import WholeManifest

# Past this many documents, and this share of the rows, all rows are read. That can give a much
# shorter filter than naming each document, as after the approval of a whole corpus.
MOST_CHANGED = 1000
_MOST_SHARE = 0.05

Keys = NDArray[np.int64]
Groups = dict[tuple[frozenset[Label], Audiences | None], Keys]
"""Revisions' keys, by the labels that their rows have and by who may find them now."""


@dataclass(frozen=True)
class Corrections:
    """The revisions whose labels cannot be trusted at `epoch`, or with `is_whole` all revisions."""

    epoch: int
    is_whole: bool = False
    groups: Groups = field(default_factory=dict)

    def prefilter(self, principal: Principal) -> Prefilter:
        """The shortest filter that passes exactly the rows that the caller may find."""
        options: list[Collection[Label] | None] = [labels_for(principal)]
        if self.is_whole:
            # Only names that the rows carry, so nothing from the caller's token is rendered.
            named = principal.identities & {name for labels, _ in self.groups for name in labels}
            has_labels = any(isinstance(each, int) for labels, _ in self.groups for each in labels)
            options = [*options, labels_for(principal, waiting=True)] if has_labels else [named]
            options += [None, ()]
        wanted = [is_among(principal, audiences) for _, audiences in self.groups]

        def exceptions(chosen: Collection[Label] | None) -> tuple[list[Keys], list[Keys]]:
            without, besides = list[Keys](), list[Keys]()
            for ((labels, _), keys), is_wanted in zip(self.groups.items(), wanted, strict=True):
                if is_wanted != (chosen is None or not labels.isdisjoint(chosen)):
                    (besides if is_wanted else without).append(keys)
            return without, besides

        best = min(options, key=lambda o: sum(len(k) for side in exceptions(o) for k in side))
        return Prefilter(
            best, *([k for keys in s for k in keys.tolist()] for s in exceptions(best))
        )


def current(version: Version, earlier: Corrections | None, epoch: int) -> Corrections:
    """The corrections for `epoch`. They cost the changes since the `earlier` ones."""
    if earlier is None:
        if (labelled_at := version.snapshot().epoch) is None:
            return Corrections(epoch, True, _groups(version, None))
        earlier = Corrections(labelled_at, groups=_groups(version, Prefilter([UNSETTLED])))
    if earlier.epoch >= epoch:
        return earlier
    most = max(MOST_CHANGED, int(_MOST_SHARE * version.snapshot().wear.rows))
    ids = set(acl_store.changed(version.database, version.corpus, earlier.epoch, most + 1))
    named = 0 if earlier.is_whole else sum(map(len, earlier.groups.values()))
    if named + len(ids) > most:
        return Corrections(epoch, True, _groups(version, None))
    keys = list(version.manifest.keys_of(ids)) if ids else []
    groups = {group: held[~np.isin(held, keys)] for group, held in earlier.groups.items()}
    for group, new in _groups(version, Prefilter((), besides=keys)).items() if keys else ():
        groups[group] = np.concatenate([groups.get(group, new[:0]), new])
    return Corrections(
        epoch, earlier.is_whole, {g: held for g, held in groups.items() if len(held)}
    )


def _groups(version: Version, chosen: Prefilter | None) -> Groups:
    found: dict[tuple[frozenset[Label], Audiences | None], array[int]] = {}
    for rows in batches(_labelled(version, chosen)):
        owners = list(map(version.owner, rows))
        rights = acl_store.rights(
            version.database, version.corpus, (record.id for record, _ in owners)
        )
        for row, owner in zip(rows, owners, strict=True):
            group = frozenset(row["labels"]), rights.finders(*owner)
            found.setdefault(group, array("q")).append(row["revision"])
    return {group: np.unique(keys) for group, keys in found.items()}


def _labelled(version: Version, chosen: Prefilter | None) -> Iterator[dict[str, Any]]:
    if version.owner_columns or not isinstance(manifest := version.manifest, WholeManifest):
        return version.chunks().owners(["labels", "record"], chosen.sql() if chosen else None)
    copied = manifest.contents.copied
    return ({"revision": k, "labels": copied[k]} for k in (chosen.besides if chosen else copied))
