from collections import Counter
from itertools import combinations
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corrie_pipelines.evaluation.questions import Case
from corrie_pipelines.finetune import packing, pairs
from corrie_pipelines.finetune.schedule import Schedule


@given(st.lists(st.integers(2, 40), min_size=1), st.integers(2, 9), st.integers(1, 4))
def test_an_epoch_predicts_every_token_once_in_the_steps_that_were_planned(counts, length, size):
    with patch.object(packing, "GROUP_TOKENS", 50):
        groups = packing.groups(counts, seed=1, epoch=2)
    assert sorted(d for group in groups for d in group.documents) == list(range(len(counts)))
    for group in groups:
        tokens = np.arange(sum(counts[d] for d in group.documents))
        batches = packing.batches(group, tokens, length, size)
        assert len(batches) == group.steps(length, size)
        windows = [window for batch in batches for window in batch]
        assert all(2 <= len(window) <= length for window in windows)
        assert sorted(token for window in windows for token in window[1:]) == list(tokens[1:])


@given(st.lists(st.sets(st.sampled_from("abcdefg"), min_size=1, max_size=2)), st.integers(2, 5))
def test_no_batch_offers_a_question_two_right_passages(documents, size):
    found = [
        pairs.Pair(f"q{number}", f"text of {document}", document, frozenset(relevant))
        for number, relevant in enumerate(documents)
        for document in relevant
    ]
    batches = list(pairs.batches(found, size, seed=0, epoch=0))
    assert max(Counter(pair for batch in batches for pair in batch).values(), default=1) == 1
    for batch in batches:
        assert 2 <= len(batch) <= size
        for one, other in combinations(batch, 2):
            assert one.document not in other.relevant and other.document not in one.relevant


def test_each_epoch_has_every_pair_in_another_order():
    found = [pairs.Pair(f"q{n}", f"p{n}", f"d{n}", frozenset({f"d{n}"})) for n in range(20)]
    first, second = (sum(pairs.batches(found, 6, 0, epoch), []) for epoch in (0, 1))  # noqa: RUF017
    assert first != second and set(first) == set(second) == set(found)


def test_the_passage_with_the_answer_wins_and_else_the_one_with_the_rarest_words():
    passages = ["Leave is paid.", "Leave for parents is long.", "Leave lasts 18 weeks."]
    question = "Is leave for parents paid in full?"
    assert pairs.best_passage(Case("1", question, {}, ("18 weeks",)), passages) == passages[2]
    assert pairs.best_passage(Case("1", question, {}), passages) == passages[1]


@pytest.mark.parametrize("steps", [1, 2, 9, 100])
def test_every_step_learns_and_the_rate_peaks_at_the_one_given(steps):
    rates = [Schedule(1, 1, 0.5, 0, 1).rate(step, steps) for step in range(steps)]
    assert min(rates) > 0 and max(rates) == 0.5
