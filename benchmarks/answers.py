"""How often `ask` is right on two real handbooks, when it doubts or declines, and its time.

All figures come from the default settings and the public interface. With `--release FOLDER`, a
checkout of an earlier release answers the same questions, turn by turn, for the ratio of times.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import handbooks
from corrie.host.progress import progress
from handbooks import BOOKS, Asked
from harness import Figure, report, scratch_store

PACKAGES = ("platform", "pipelines", "services")
# It runs on either side's code, so it knows only what the first release had.
ASKER = """
import json, sys, time, corrie, corrie_pipelines
main = corrie.connect().branch("main")
for line in sys.stdin:
    book, folder, question, history = json.loads(line)
    if book not in main.corpora():
        corrie_pipelines.sync(main, book, folder, approve=True)
        main.corpus(book).ask("Who loads the models before the clock starts?")
    started = time.perf_counter()
    reply = main.corpus(book).ask(question, history=history)
    spent, sure = time.perf_counter() - started, getattr(reply, "sure", reply.answered)
    print(json.dumps([reply.answer, reply.answered, sure, spent]), flush=True)
"""


@dataclass(frozen=True)
class Reply:
    asked: Asked
    text: str
    answered: bool
    sure: bool
    seconds: float

    @property
    def right(self) -> bool:
        return self.answered and self.asked.is_answered_by(self.text)


@contextmanager
def asker(code: Path) -> Iterator[Callable[[Asked], Reply]]:
    """A process that runs the code in a folder, on a lake of its own."""

    def ask(asked: Asked) -> Reply:
        request = asked.book, str(handbooks.FOLDER / asked.book), asked.question, asked.history
        print(json.dumps(request), file=process.stdin, flush=True)
        return Reply(asked, *json.loads(process.stdout.readline()))

    with scratch_store():  # a release cannot open a lake that newer code has made
        env = os.environ | {"PYTHONPATH": os.pathsep.join(str(code / p) for p in PACKAGES)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(
            [sys.executable, "-c", ASKER], env=env, text=True, **pipes
        ) as process:
            yield ask


def share(what: str, outcomes: list[bool], target: float | None = None) -> Figure:
    mean = statistics.fmean(outcomes)
    margin = 1.96 * math.sqrt(mean * (1 - mean) / len(outcomes))
    detail = f"{sum(outcomes)} of {len(outcomes)}, ±{margin:.2f}"
    return Figure(what, mean, at_least=target, detail=detail)


def quality(label: str, replies: list[Reply]) -> Iterator[Figure]:
    for book in BOOKS:
        name, own = f"{label}, {book}", [reply for reply in replies if reply.asked.book == book]
        answerable = [reply for reply in own if reply.asked.phrases]
        yield share(f"{name}: right", [r.right for r in answerable], 0.70)
        yield share(f"{name}: right and sure", [r.right and r.sure for r in answerable], 0.50)
        yield share(f"{name}: right, of the sure", [r.right for r in answerable if r.sure], 0.85)
        yield share(f"{name}: wrongly declined", [not r.answered for r in answerable])
        near = [not reply.sure for reply in own if reply.asked.kind == "near-miss"]
        yield share(f"{name}: near misses not sure", near, 0.70)
        lengths = [len(reply.text) for reply in answerable if reply.answered]
        of_sure = statistics.median(len(reply.text) for reply in answerable if reply.sure)
        detail = f"{of_sure:.0f} where it is sure"
        yield Figure(f"{name}: median characters", statistics.median(lengths), detail=detail)
    off = [not reply.answered for reply in replies if reply.asked.kind == "off-topic"]
    yield share(f"{label}: off-topic declined", off, 0.80)
    yield share(f"{label}: follow-ups right", [r.right for r in replies if r.asked.history], 0.667)


def times(now: list[Reply], release: list[Reply] | None) -> Iterator[Figure]:
    for book in BOOKS:
        for name, average in (("median", statistics.median), ("mean", statistics.fmean)):
            ours, theirs = (
                side and 1000 * average(r.seconds for r in side if r.asked.book == book)
                for side in (now, release)
            )
            if theirs:
                detail = f"{ours:.0f} and {theirs:.0f} ms"
                yield Figure(f"{book}: {name} time ÷ the release's", ours / theirs, 1, None, detail)
            else:
                yield Figure(f"{book}: {name} ms", ours)


def measure(release: Path | None = None) -> list[Figure]:
    parts = {
        "held out": [asked for book in BOOKS for asked in handbooks.held_out(book)],
        "published": [asked for book in BOOKS for asked in handbooks.published(book)],
    }
    questions = parts["held out"] + [a for a in parts["published"] if a not in parts["held out"]]
    code = {"now": Path(__file__).parents[1]} | ({"release": release.resolve()} if release else {})
    replies: dict[str, list[Reply]] = {side: [] for side in code}
    with ExitStack() as stack, progress("Asking", len(questions)) as advance:
        askers = {side: stack.enter_context(asker(folder)) for side, folder in code.items()}
        for asked in questions:
            for side, ask in askers.items():
                replies[side].append(ask(asked))
            advance(1)
    figures = [
        figure
        for side in code
        for part, chosen in parts.items()
        for figure in quality(f"{side}, {part}", [r for r in replies[side] if r.asked in chosen])
    ]
    return [*figures, *times(replies["now"], replies.get("release"))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path, metavar="FOLDER")
    report(measure(parser.parse_args().release))
