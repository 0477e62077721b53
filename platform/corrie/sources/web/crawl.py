"""One crawl, breadth first: which pages a site has now, and whether that list is complete."""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping, MutableMapping
from contextlib import suppress
from dataclasses import replace

from corrie.errors import (
    AccessDeniedError,
    CorrieError,
    InvalidInputError,
    NotFoundError,
    UnavailableError,
)
from corrie.host.progress import progress
from corrie.host.wording import counted, without_secrets
from corrie.sources.credentials import VARIABLE
from corrie.sources.source import Failure
from corrie.sources.web import pages, sitemap
from corrie.sources.web.client import MOST_REDIRECTS, Client, Failed, Gone, Moved, Refused, Unread
from corrie.sources.web.duplicates import TOO_MANY_ALIKE, distinct, overwritten
from corrie.sources.web.memory import Memory
from corrie.sources.web.pages import Page
from corrie.sources.web.scope import Scope, identity, resolve

_FAILURES_IN_A_ROW = 10


class Crawl:
    """`stamps` are the last sync's. The bodies of the documents that it lacks go to `bodies`."""

    def __init__(
        self,
        scope: Scope,
        client: Client,
        memory: Memory,
        stamps: Mapping[str, str],
        bodies: MutableMapping[str, bytes],
    ) -> None:
        self._scope, self._client, self._memory = scope, client, memory
        self._stamps, self._bodies = stamps, bodies
        self._synced = set(map(identity, stamps))
        self._queue = deque[tuple[str, int]]()
        self._queued: set[str] = set()
        self._dates: dict[str, str | None] = {}
        self._answers: dict[str, Page | Unread] = {}
        self._found: dict[str, tuple[str, Page]] = {}
        self._left_out: dict[str, set[str]] = defaultdict(set)
        self._too_deep: set[str] = set()
        self._dead_ends: dict[str, str] = {}
        self._failing = 0
        self._witness: str | None = None
        self._beside_start: list[str] = []
        self.documents: dict[str, Page] = {}
        self.failures: list[Failure] = []
        self.warnings: list[str] = []
        self.is_complete = True

    def run(self) -> None:
        """Fill in `documents`, by target. Raise if the site gives none, or the login is lost."""
        scope = self._scope
        if scope.is_sitemap:
            self._read_sitemaps([scope.start])
        else:
            self._enqueue(scope.start, 0)
            self._read_sitemaps(self._client.sitemaps if scope.depth else [])
        with progress(f"Crawling {scope.origin}") as advance:
            while self._queue and not self._is_cut():
                self._visit(*self._queue.popleft())
                advance(1)
        if any(
            self._identity(target) not in self._found for target in self._too_deep - self._queued
        ):
            self._cut(f"its limit of depth={scope.depth}")
        self._check_login()
        self.documents = distinct(dict(self._found.values()), scope)
        self._drop_stand_ins()
        self._report()
        if self.is_complete and not self.failures:
            self._memory.keep_only(self._answers)

    def _read_sitemaps(self, first: list[str]) -> None:
        queue, seen, scope = deque(first), set(first), self._scope
        while queue and not self._is_cut():
            target = queue.popleft()
            try:
                found = sitemap.read(self._client.download(target, sitemap.MOST_BYTES))
            except Unread as error:
                if target == scope.start:
                    raise self._error(target, error) from error
                # One that robots.txt names is often missing, and links lead to the pages too.
                if scope.is_sitemap or isinstance(error, Failed):
                    self.failures.append(Failure(target.lstrip("/"), str(error)))
                continue
            for url, date in found.entries.items():
                if (listed := resolve(url, scope.origin + target)) is None:
                    self._left_out["It is on another site."].add(without_secrets(url.strip()))
                elif not found.is_index:
                    self._dates[listed] = date
                    self._enqueue(listed, 0 if scope.is_sitemap else 1)
                elif listed not in seen:
                    seen.add(listed)
                    queue.append(listed)

    def _enqueue(self, target: str, depth: int) -> None:
        if target in self._queued or not self._scope.holds(target) or pages.is_media(target):
            return
        if depth > self._scope.depth:
            self._too_deep.add(target)
            return
        self._queued.add(target)
        self._queue.append((target, depth))

    def _visit(self, asked: str, depth: int) -> None:
        if self._identity(asked) in self._found:
            return
        try:
            target, page = self._follow(asked)
        except Unread as error:
            self._note(asked, error)
            return
        self._witness = self._witness or target
        for link in page.links:
            if pages.is_file(link) and not self._scope.holds(link):
                self._left_out[f"It is not under {self._scope.prefix}."].add(link)
            elif pages.is_file(link) or not self._scope.is_sitemap:
                self._enqueue(link, depth + 1)
        if page.text_digest and self._is_new_dead_end(asked, page):
            self._dead_ends[asked] = page.text_digest
        if asked == self._scope.start:
            self._beside_start = [link for link in page.links if not self._scope.holds(link)]
        if page.canonical and not self._scope.is_sitemap:
            self._enqueue(page.canonical, depth)
        if page.noindex and self._scope.noindex != "keep":
            self._left_out["It is marked noindex, which #noindex=keep overrides."].add(target)
        elif page.digest or page.fault:
            # Last-Modified is often the time of the last deployment.
            dated = replace(page, date=self._dates.get(asked) or page.date, links=())
            self._found.setdefault(self._identity(target), (target, dated))
        elif self._identity(target) in self._synced:
            self._fail(target, "It no longer has any text.")

    def _follow(self, target: str) -> tuple[str, Page]:
        """The page at the end of a target's redirects. No address is asked for twice."""
        for _ in range(MOST_REDIRECTS):
            answer = self._answers.get(target)
            if isinstance(answer, Unread):
                raise answer
            page = answer or self._fetch(target)
            if page.location is None:
                return target, page
            if not self._scope.holds(target := page.location):
                place = target.partition("?")[0]
                raise Moved(f"It redirects to {place}, which is not under {self._scope.prefix}.")
        raise Refused("Its redirects never end.")

    def _fetch(self, target: str) -> Page:
        earlier, stamp = self._memory.get(target), self._stamps.get(self._scope.path(target))
        # What the last sync did not take may have been an error page, with its own validators.
        if earlier and stamp not in (None, earlier.digest):
            earlier = None
        try:
            page, body = pages.fetch(self._client, target, earlier)
        except Unread as error:
            self._answers[target] = type(error)(str(error))  # without the frames, and their bodies
            self._failing = self._failing + 1 if isinstance(error, Failed) else 0
            raise
        self._answers[target], self._failing = replace(page, links=()), 0
        if page != earlier:
            self._memory.put(target, page)
        if body is not None and page.digest != stamp:
            self._bodies[target] = body
        return page

    def _note(self, target: str, error: Unread) -> None:
        """Only the site's own word that a page is gone may remove its document."""
        if target == self._scope.start:
            raise self._error(target, error) from error
        is_refused = isinstance(error, Refused)
        if isinstance(error, Failed) or (is_refused and self._identity(target) in self._synced):
            self._fail(target, str(error))
        elif is_refused:
            self._left_out[str(error)].add(target)

    def _fail(self, target: str, reason: str) -> None:
        self.failures.append(Failure(self._scope.path(target), reason))

    def _check_login(self) -> None:
        """A session that ends halfway must not pass for a site with a few closed pages."""
        if self._witness and any(isinstance(each, Refused) for each in self._answers.values()):
            try:
                page = self._fetch(self._witness)
                if page.location:
                    raise Refused("It now redirects, as when a session has ended.")
            except Unread as error:
                raise self._error(self._witness, error) from error

    def _is_new_dead_end(self, asked: str, page: Page) -> bool:
        """Whether a document's address now shows a page that leads to no other but the start."""
        if self._stamps.get(self._scope.path(asked), page.digest) == page.digest:
            return False
        onward = set(map(self._identity, filter(self._scope.holds, page.links)))
        return self._synced.isdisjoint(onward - {*map(self._identity, (asked, self._scope.start))})

    def _barriers(self) -> set[str]:
        """The texts of dead ends that stand in for several documents, as a login page does.

        One in place of a section's index hides its pages, so those are asked for too.
        """
        counts = Counter(self._dead_ends.values())
        texts = {text for text, count in counts.items() if count >= TOO_MANY_ALIKE}
        lost = (path for path in self._stamps if identity(path) not in self._found)
        for target in filter(None, map(self._scope.target, lost if counts else ())):
            if target not in self._answers and not self._is_cut():
                with suppress(Unread):
                    texts.add(self._follow(target)[1].text_digest)
        return texts & counts.keys()

    def _drop_stand_ins(self) -> None:
        barriers = self._barriers()
        replaced = {asked for asked, text in self._dead_ends.items() if text in barriers}
        replaced.update(overwritten(self.documents, self._scope, self._stamps))
        self.documents = {
            target: page
            for target, page in self.documents.items()
            if target not in replaced and page.text_digest not in barriers
        }
        for target in sorted(replaced):
            self._fail(target, "It now has the same text as other pages, as a login page would.")

    def _is_cut(self) -> bool:
        scope, client = self._scope, self._client
        if client.requests >= scope.pages:
            self._cut(f"its limit of pages={scope.pages}")
        elif client.downloaded >= scope.megabytes * 1e6:
            self._cut(f"its limit of megabytes={scope.megabytes:g}")
        elif self._failing >= _FAILURES_IN_A_ROW:
            self._cut(f"{self._failing} failures in a row")
        return not self.is_complete

    def _cut(self, cause: str) -> None:
        if self.is_complete:
            self.warnings.append(f"The crawl stopped at {cause}, so it removes nothing.")
        self.is_complete = False

    def _report(self) -> None:
        for reason, targets in self._left_out.items():
            first = min(targets).partition("?")[0]
            others = f" and {counted(len(targets) - 1, 'other')}" if len(targets) > 1 else ""
            self.warnings.append(f"Left out {first}{others}: {reason}")
        if len(self.documents) == 1 and self._beside_start and self._scope.depth:
            self.warnings.append(
                f"Only one page lies under {self._scope.prefix}. To follow its other links, such "
                f"as {self._beside_start[0].partition('?')[0]}, add #prefix=/FOLDER/."
            )
        if not self.documents:
            causes = [
                *(f"{each.path}: {each.reason}" for each in self.failures[:1]),
                *self.warnings,
            ]
            if causes:
                name = self._scope.origin + self._scope.start
                raise InvalidInputError(f"{name} gave no documents. {' '.join(causes[:3])}")

    def _identity(self, target: str) -> str:
        return identity(self._scope.path(target))

    def _error(self, target: str, error: Unread) -> CorrieError:
        message = f"{self._scope.origin}{target}: {error} Nothing was changed."
        if isinstance(error, Refused):
            moved = f"Sync that address or, if it is a login page, give a login in {VARIABLE}."
            closed = f"Check the address, and its login in {VARIABLE}."
            return AccessDeniedError(f"{message} {moved if isinstance(error, Moved) else closed}")
        return (NotFoundError if isinstance(error, Gone) else UnavailableError)(message)
