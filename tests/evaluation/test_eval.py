import json

import pytest

from corrie.errors import AccessDeniedError, ConflictError, InvalidInputError
from corrie_pipelines import evaluate, evaluation
from corrie_pipelines.evaluation.fitting import best_threshold
from corrie_pipelines.evaluation.scoring import METRICS

DOCUMENTS = {
    "leave": ("Leave", "Parental leave lasts 18 weeks."),
    "../.kiln/1": ("Kiln", "The kiln <b> reaches 1,200 degrees & cools for *two* days."),
    "ferry": ("", "The ferry to Skerry leaves at noon."),
}
QUESTIONS = [
    ("How long does parental leave last?", "leave", ["18 weeks"]),
    ("How hot does the kiln get?", "../.kiln/1", ["1,200 degrees"]),
    ("When does the ferry leave?", "ferry", ["noon"]),
    ("Who painted Guernica?", None, []),
]
PERFECT = dict.fromkeys(METRICS, 1.0)


@pytest.fixture
def beir(tmp_path):
    files = {
        "corpus.jsonl": [
            json.dumps({"_id": id, "title": title, "text": text})
            for id, (title, text) in DOCUMENTS.items()
        ],
        "queries.jsonl": [
            json.dumps({"_id": f"q{n}", "text": text, "answers": answers})
            for n, (text, _, answers) in enumerate(QUESTIONS)
        ],
        "qrels.tsv": [f"q{n}\t{id}\t1" for n, (_, id, _) in enumerate(QUESTIONS) if id],
    }
    (folder := tmp_path / "small").mkdir()
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines))
    return folder


@pytest.fixture
def main(lake, beir):
    evaluation.load(lake.branch("main"), "docs", beir, allow=["everyone"])
    return lake.branch("main")


@pytest.mark.parametrize("remote", [False, True])
def test_eval_loads_scores_and_stores(lake, beir, cli, request, remote):
    env = request.getfixturevalue("server").env(role="admin") if remote else None
    result = cli("eval", "docs", beir, "--load", "--json", env=env).json
    assert result["metrics"] == PERFECT
    main = lake.ref("main")
    assert [commit.id for commit in main.log(2)] == [result["stored"], result["commit"]]
    stored = main.sql("select count(*) n, count(ndcg_10) searched, max(run) run from evaluations")
    assert stored.to_pylist() == [{"n": 4, "searched": 3, "run": result["run"]}]
    kiln = main.corpus("docs").search("kiln", k=1)[0]
    assert kiln.text.endswith(DOCUMENTS["../.kiln/1"][1])


def test_a_comparison_lists_the_questions_that_got_worse(main, beir):
    worse = main.fork("worse")
    worse.corpus("docs").remove("ferry.html")
    result = evaluate(worse, "docs", beir, against="main")
    assert result.comparison.metrics == PERFECT
    change = result.comparison.differences["R@10"]
    assert change.low < change.mean == pytest.approx(-1 / 3)
    assert [each.question for each in result.comparison.worse] == ["When does the ferry leave?"]
    assert "When does the ferry leave?" in str(result) and "'ferry'" in result.warnings[0]


def test_a_merge_check_needs_a_good_score_for_the_very_version_that_merges(main, beir):
    branch = main.fork("edit")
    evaluate(main, "docs", beir, answers=False)
    main.protect(
        "select avg(ndcg_10) >= 0.6 from evaluations where corpus_version = corpus_version('docs')"
    )
    branch.corpus("docs").remove("ferry.html")
    with pytest.raises(ConflictError, match="check"):  # Not scored yet.
        branch.merge()
    evaluate(branch, "docs", beir, answers=False)
    stale = branch.fork("stale")
    stale.corpus("docs").remove("leave.html")
    with pytest.raises(ConflictError, match="check"):  # Changed since it was scored.
        stale.merge()
    evaluate(stale, "docs", beir, answers=False)
    with pytest.raises(ConflictError, match="check"):  # Scored, and too low.
        stale.merge()
    branch.merge()
    assert main.sql("select count(distinct run) n from evaluations")["n"].to_pylist() == [2]


def test_a_reader_is_scored_on_what_they_may_read_and_stores_nothing(main, beir, server):
    main.corpus("docs").allow("leave.html", ["group:hr"])
    result = evaluate(server.connect().ref("main"), "docs", beir, rerank=False)
    assert result.metrics == pytest.approx(dict.fromkeys(["nDCG@10", "R@10", "MRR@10"], 2 / 3))
    assert result.stored is None and "not stored" in result.warnings[-1]


def test_a_set_about_other_documents_is_refused_not_scored_zero(main, tmp_path):
    (tmp_path / "q.csv").write_text("question,document\nWho?,other.pdf\n")
    with pytest.raises(InvalidInputError, match=r"'other\.pdf', are not searchable"):
        evaluate(main, "docs", tmp_path / "q.csv")


@pytest.mark.parametrize("remote", [False, True])
def test_fit_commits_a_threshold_that_declines_the_teams_near_misses(
    main, server, cli, tmp_path, remote
):
    near_miss, questions = "When does the ferry come back from Skerry?", tmp_path / "q.csv"
    questions.write_text(
        f"question,answer\nHow long does parental leave last?,18 weeks\n{near_miss},"
    )
    before = main.commit
    env = server.env(role="admin") if remote else None
    result = cli("eval", "docs", questions, "--fit", "--json", env=env).json
    assert result["metrics"]["correct"] == result["metrics"]["declined"] == 1
    assert main.corpus("docs").info().recipe.threshold == result["threshold"]
    assert not main.corpus("docs").ask(near_miss).answered
    assert server.lake.ref(before).corpus("docs").ask(near_miss).answered


def test_fit_takes_an_admin_and_both_kinds_of_question(main, beir, server, tmp_path):
    with pytest.raises(AccessDeniedError):
        evaluate(server.connect(role="writer").branch(), "docs", beir, fit=True)
    (tmp_path / "q.csv").write_text("question,answer\nWhen does the ferry leave?,noon")
    with pytest.raises(InvalidInputError, match="questions to decline"):
        evaluate(main, "docs", tmp_path / "q.csv", fit=True)


def test_the_best_threshold_errs_least_and_then_declines_least():
    assert best_threshold([0.6, 0.9], [0.1, 0.2]) == 0.4
    assert best_threshold([0.3, 0.9], [0.1, 0.5]) == 0.2
    assert best_threshold([0.1, 0.2], [0.9]) == 0
