"""Tells a follow-up from a change of subject, by searching with and without the questions before.

It needs no list of pronouns, so it works alike in every language.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from corrie.corpus.answers.calibration import Signals, chance
from corrie.corpus.answers.evidence import Evidence
from corrie.corpus.query import LONGEST_QUERY

_MOST_EARLIER = 3
_CLEARLY_NEW = 0.05


@dataclass(frozen=True)
class Interpretation:
    """The likelier way to read a question, the chance that it is the right one, and the other."""

    evidence: Evidence
    chance: float = 1.0
    other: Evidence | None = None


def interpret(
    alone: Evidence, earlier: Sequence[str], search: Callable[[str], Evidence | None]
) -> Interpretation:
    """`earlier` are the caller's questions, oldest first. The last may be a follow-up itself."""
    best, follows = None, 0.0
    for count in range(1, min(len(earlier), _MOST_EARLIER) + 1):
        joined = search(" ".join([*earlier[-count:], alone.text])[-LONGEST_QUERY:])
        if joined and (best is None or joined.fit > best.fit):
            best = joined
            follows = chance(alone.calibration.follows_up, signals(alone, joined))
        if follows < _CLEARLY_NEW:
            break
    if best and follows > 0.5:
        return Interpretation(best, follows, alone)
    return Interpretation(alone, 1 - follows, best)


def signals(alone: Evidence, joined: Evidence) -> Signals:
    """A follow-up is short, and fits better after the question before. A new subject fits worse."""
    return {
        "fit_alone": alone.fit,
        "fit_joined": joined.fit,
        "length": alone.length,
    }
