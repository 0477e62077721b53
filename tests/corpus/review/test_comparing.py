import random

from corrie.corpus.review.comparing import Span, compare


def side(spans, other):
    return "".join(span.text for span in spans if span.kind != other)


def test_the_spans_of_a_short_text_spell_both_versions():
    chance = random.Random(0)
    for _ in range(300):
        old, new = ("".join(chance.choices(["a ", "b", "é.", "\n", "\r"], k=12)) for _ in "12")
        spans, _ = compare(old, new)
        if old != new and Span("gap") not in spans:
            assert (side(spans, "added"), side(spans, "removed")) == (f"{old}\n", f"{new}\n")
    assert compare("Same.", "Same.") == ([], False)
    assert compare("", "New.") == ([Span("added", "New.\n")], False)


def test_changes_far_apart_in_a_long_text_are_all_found_and_the_rest_is_left_out():
    old = [f"Rule {n} holds." for n in range(20_000)]
    new = [*old[:5], "Inserted.", *old[5:19_000], "Rule 19000 ended.", *old[19_001:]]
    spans, truncated = compare("\n".join(old), "\n".join(new))
    assert [(s.kind, s.text) for s in spans if s.kind != "same"] == [
        *(("gap", ""), ("added", "Inserted.\n"), ("gap", "")),
        *(("removed", "holds"), ("added", "ended"), ("gap", "")),
    ]
    assert len(side(spans, "")) < 200
    assert not truncated


def test_a_huge_change_is_cut_and_says_so():
    spans, truncated = compare("a " * 10**6, "b " * 10**6)
    assert truncated
    assert len(side(spans, "")) <= 200_000
