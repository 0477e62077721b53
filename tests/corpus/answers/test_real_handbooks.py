"""Floors that guard against regressions. `benchmarks/answers.py` measures."""

import json
import re
from statistics import fmean

import pytest

import corrie_pipelines


def bare(text):
    return re.sub(r"[\s*_`]", "", text.casefold())


@pytest.mark.parametrize("book", ["tts", "eig"])
def test_most_questions_as_employees_type_them_are_answered(new_lake, data, book):
    folder = data / "handbooks"
    lines = (folder / f"{book}.jsonl").read_text().splitlines()[0::2]
    right, doubted = [], []
    with new_lake() as lake:
        corrie_pipelines.sync(lake.branch(), book, folder / book, approve=True)
        corpus = lake.ref().corpus(book)
        for case in map(json.loads, lines):
            answer = corpus.ask(case["question"], history=case.get("history") or ())
            assert len(answer.answer) <= 1200
            assert "{%" not in answer.answer and "keywords:" not in answer.answer
            for cited in (*answer.citations, *answer.closest):
                assert corpus.text(cited.path)[cited.start : cited.end] == cited.text
            if case["phrases"]:
                right.append(any(bare(phrase) in bare(answer.answer) for phrase in case["phrases"]))
            else:
                doubted.append(not answer.sure)
    assert min(fmean(right), fmean(doubted)) >= 0.62, (fmean(right), fmean(doubted))
