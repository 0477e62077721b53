"""What an evaluation returns, and how it prints."""

from dataclasses import dataclass
from typing import Any

from corrie.catalog.model import SHORT_ID
from corrie_pipelines.evaluation.comparison import Comparison, Outcome

_WORSE_SHOWN = 10


@dataclass(frozen=True)
class Evaluation:
    """A corpus's scores at `commit`.

    `metrics` has nDCG@10, R@10 and MRR@10 over documents. Where the set has answers it also has
    `correct` (the reply holds one), `sure` (and is sure of it) and `cited` (it cites a relevant
    document). Questions that have no answer give `declined`, and `doubted` (declined or in doubt).
    `milliseconds` has the median times of `search` and `ask`. `stored` is the commit that added
    this `run` to the table `evaluations`, if one did. `threshold` is the fitted one, if any.
    """

    corpus: str
    ref: str
    commit: str
    corpus_version: str
    question_set: str
    set_hash: str
    run: str
    metrics: dict[str, float]
    milliseconds: dict[str, float]
    outcomes: tuple[Outcome, ...]
    warnings: tuple[str, ...] = ()
    comparison: Comparison | None = None
    stored: str | None = None
    threshold: float | None = None

    def __str__(self) -> str:
        lines = [
            f"{self.corpus} at {self.ref} ({self.commit[:SHORT_ID]}), on "
            f"{len(self.outcomes):,} questions of {self.question_set} (set {self.set_hash})",
            "",
            *self._table(),
            "",
            "Median time: "
            + ", ".join(f"{name} {value:,.0f} ms" for name, value in self.milliseconds.items()),
        ]
        if self.comparison:
            worse = self.comparison.worse
            lines += ["", f"Questions that got worse: {len(worse)}"]
            for each in worse[:_WORSE_SHOWN]:
                lost = (
                    f"{name} {was:.2f} -> {now:.2f}" for name, (was, now) in each.metrics.items()
                )
                lines.append(f"  {each.question}  ({', '.join(lost)})")
            lines += ["  ..."] if len(worse) > _WORSE_SHOWN else []
        if self.threshold is not None:
            lines += [
                "",
                f"{self.corpus} now declines below a confidence of {self.threshold:g}. That was "
                "fitted to these questions, so expect a little less on others.",
            ]
        if self.stored:
            lines += ["", f"Stored in the table evaluations, as run {self.run}."]
        return "\n".join(lines)

    def _table(self) -> list[str]:
        other = self.comparison
        rows = [["metric", "questions", self.ref, *([other.ref, "change"] if other else [])]]
        for name, value in self.metrics.items():
            count = sum(name in outcome.scores for outcome in self.outcomes)
            rows.append([name, f"{count:,}", f"{value:.3f}"])
            if other:
                change = other.differences[name]
                sure = (
                    ""
                    if change.low is None
                    else f"  (95%: {change.low:+.3f} to {change.high:+.3f})"
                )
                rows[-1] += [f"{other.metrics[name]:.3f}", f"{change.mean:+.3f}{sure}"]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))
