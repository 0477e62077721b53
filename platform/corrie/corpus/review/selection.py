"""Which documents a call means: those of a glob, or rows and folders as a listing showed them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from corrie.access import policy
from corrie.catalog.database import batches
from corrie.connections.checkout import Checkout
from corrie.corpus.acl import store as acl_store
from corrie.corpus.review import browsing
from corrie.corpus.review.browsing import Scope
from corrie.corpus.versions.view import View, Visible
from corrie.errors import ConflictError, InvalidInputError, NotFoundError


@dataclass(frozen=True)
class Selection:
    """A `glob`, or else `paths` and `folders`, which are plain text. The top folder is "".

    `filter` and `pending` narrow the folders, as they do a listing. `commit` and `epoch` are those
    of the listing, and `hash` that of a content: they keep a call to what was reviewed.
    """

    glob: str | None = None
    paths: Sequence[str] = ()
    folders: Sequence[str] = ()
    filter: str = ""
    pending: bool = False
    commit: str | None = None
    hash: str | None = None
    epoch: int | None = None

    def choose(self, checkout: Checkout, view: View) -> list[Visible]:
        """Raises if there are none, or if one is no longer as it was reviewed."""
        if self.commit in (None, view.commit):
            chosen = self._in(view)
        else:
            listed = View.open(Checkout(checkout.connection, str(self.commit)), view.name)
            chosen = _unchanged(self._in(listed), view)
        for record in (each.record for each in chosen):
            if self.hash not in (None, record.newest.hash):
                raise ConflictError(
                    f"{record.path} no longer has the content {self.hash}. Review it again."
                )
        if self.epoch is not None:
            _require_same_rights(chosen, view, self.epoch)
        return chosen

    def _in(self, view: View) -> list[Visible]:
        is_narrowed = bool(self.filter or self.pending)
        if self.glob is not None and not (self.paths or self.folders or is_narrowed):
            return view.choose(self.glob)
        if self.glob is not None or not (self.paths or self.folders):
            raise InvalidInputError("Name the documents by a glob, or else by paths and folders.")
        scopes = (Scope(folder, self.filter, self.pending) for folder in self.folders)
        found = _at({*self.paths, *chain(*(browsing.paths(view, s) for s in scopes))}, view)
        if missing := sorted(set(self.paths) - found.keys()):
            raise NotFoundError(f"{view.name} has no document {missing[0]!r}.")
        if not found:
            raise NotFoundError(f"No document of {view.name} is in this selection.")
        return list(found.values())


def _at(paths: set[str], view: View) -> dict[str, Visible]:
    manifest = view.version.manifest
    found = (view.visible(manifest.get(some).values()) for some in batches(sorted(paths)))
    return {each.record.path: each for each in chain.from_iterable(found)}


def _unchanged(listed: list[Visible], view: View) -> list[Visible]:
    """The same documents in a later view. Those that have come since are not among them."""
    now = _at({each.record.path for each in listed}, view)
    for then in listed:
        found = now.get(then.record.path)
        if not found or _content(found) != _content(then):
            raise ConflictError(
                f"{then.record.path} has changed since it was listed, so nothing was done. "
                "Review it again."
            )
    return list(now.values())


def _require_same_rights(chosen: list[Visible], view: View, epoch: int) -> None:
    """A change of readers makes no commit, so the listing's commit does not cover it."""
    policy.require(view.principal, "change readers")
    paths = {each.record.id: each.record.path for each in chosen}
    changed = set(acl_store.changed(view.version.database, view.version.corpus, epoch))
    if stale := [path for id, path in paths.items() if id in changed]:
        raise ConflictError(
            f"The readers or the approval of {stale[0]} changed after it was listed, so nothing "
            "was done. Review it again."
        )


def _content(seen: Visible) -> tuple[str, str]:
    return seen.record.id, seen.revisions[-1].content
