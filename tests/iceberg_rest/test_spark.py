"""One real Spark, with the manual's settings and vended credentials. Each test has a branch."""

import time
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import pytest
from minio import S3Error

from corrie.ref import checkout_of
from corrie.storage import credentials
from corrie.views.edits import create_view
from corrie_services.iceberg_rest import vending
from support import engines
from support.commands import ROOT
from support.service import serving


@pytest.fixture(scope="module")
def lake(new_lake):
    with new_lake() as lake:
        yield lake


@pytest.fixture(scope="module")
def server(lake):
    with serving(lake) as service:
        yield service


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("spark")


@pytest.fixture(scope="module")
def spark(server, folder):
    extensions = engines.from_manual("Spark")["spark.sql.extensions"]
    with engines.spark(folder, {"spark.sql.extensions": extensions}) as evaluate:
        yield evaluate


@pytest.fixture
def branch(lake, server, spark, request):
    """A new branch, which is Spark's current catalog."""
    name = request.node.name[5:40]
    branch = lake.branch("main").fork(name)
    prefix = "spark.sql.catalog.lake"
    settings = engines.from_manual("Spark") | {
        f"{prefix}.uri": f"{server.url}/iceberg",
        f"{prefix}.warehouse": name,
        f"{prefix}.token": server.token("ada", "writer"),
        f"{prefix}.s3.client-factory-impl": "S3Clients",
        # The catalog names the store. Should that ever fail, nothing goes to AWS.
        f"{prefix}.s3.endpoint": lake.env["CORRIE_S3_ENDPOINT"],
    }
    for key, value in settings.items():
        if key.startswith(prefix):
            spark(f"spark.conf.set({key.replace('lake', name)!r}, {value!r})")
    sql(spark, f"use {name}.default")
    return branch


def sql(spark, statement):
    return spark(f"spark.sql({statement!r}).collect()")


def rows(ref, table="trips"):
    return [list(row.values()) for row in ref.sql(f"from {table} order by id").to_pylist()]


def test_creates_merges_compacts_and_purges(spark, branch, lake, folder):
    run = partial(sql, spark)
    run("create table trips as select * from values (1, 5), (2, 10) as t(id, fare)")
    branch.import_table("trips", {"id": [3], "fare": [20]}, mode="append")
    run("alter table trips set tblproperties ('write.merge.mode' = 'merge-on-read')")
    run("""
        merge into trips using (select * from values (2, 11), (4, 40) as t(id, fare)) new
        on trips.id = new.id when matched then update set * when not matched then insert *""")
    expected = [[1, 5], [2, 11], [3, 20], [4, 40]]
    assert run("select * from trips order by id") == rows(branch) == expected

    changed = branch.fork("changed")
    changed.table("trips").delete("id = 3")
    everything = "options => map('rewrite-all', 'true')"
    run(f"call system.rewrite_data_files(table => 'default.trips', {everything})")
    assert branch.table("trips").info().files == 1
    assert rows(branch) == expected
    changed.merge(into=branch)
    assert run("select * from trips order by id") == rows(branch) == [[1, 5], [2, 11], [4, 40]]
    assert "Failed to report metrics" not in (folder / "log").read_text()

    run("drop table trips purge")
    assert branch.tables() == []
    assert len(rows(changed)) == 3
    assert lake.fsck().ok


def test_runs_the_manuals_merge_as_corrie_does(spark, branch):
    merge = (ROOT / "docs/scaling.md").read_text().partition("```sql\n")[2].partition("```")[0]
    branch.execute("""
        CREATE TABLE trips (id, fare) AS VALUES (1, 5), (2, 10);
        CREATE TABLE corrections (id, fare) AS VALUES (2, 11), (3, 30)""")
    own = branch.fork("own")
    own.execute(merge)
    sql(spark, merge)
    assert rows(branch) == rows(own) == [[1, 5], [2, 11], [3, 30]]


def test_fast_forwards_main_to_a_branch_of_the_table(spark, branch):
    branch.import_table("trips", {"id": [1, 2]})
    sql(spark, "alter table trips create branch audit")
    sql(spark, "insert overwrite default.trips.branch_audit values (3)")
    sql(spark, "insert into default.trips.branch_audit values (4)")
    assert rows(branch) == [[1], [2]]
    sql(spark, "call system.fast_forward('default.trips', 'main', 'audit')")
    assert rows(branch) == [[3], [4]]


def test_a_stream_that_recovers_commits_no_batch_twice(spark, branch, tmp_path):
    def stream():
        spark(f"""(
            spark.readStream.schema("id long").csv("{tmp_path}/in")
            .writeStream.trigger(availableNow=True).option("checkpointLocation", "{tmp_path}/state")
            .toTable("trips").awaitTermination())""")

    branch.import_table("trips", {"id": [1]})
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.csv").write_text("2\n")
    stream()
    # As if it had died between the table's commit and its own.
    for file in (tmp_path / "state/commits").iterdir():
        file.unlink()
    branch.table("trips").compact()
    stream()
    assert (tmp_path / "state/commits/0").exists()
    assert rows(branch) == [[1], [2]]


def test_a_job_outlives_its_credentials(spark, branch, monkeypatch):
    life, policy, vended = 10, credentials.session_policy, []

    def short_policy(*arguments):
        """STS gives no less than 15 minutes, so the policy ends them sooner."""
        end = datetime.fromtimestamp(time.time() + life, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        result = policy(*arguments)
        for statement in (s for s in result["Statement"] if s["Effect"] == "Allow"):
            statement.setdefault("Condition", {})["DateLessThan"] = {"aws:CurrentTime": end}
        return result

    def short_lived(*arguments, **options):
        end = time.time() + life
        vended.append(replace(credentials.narrowed(*arguments, **options), expires_at=end))
        return vended[-1]

    monkeypatch.setattr(credentials, "session_policy", short_policy)
    monkeypatch.setattr(vending, "narrowed", short_lived)
    pause = f"reflect('java.lang.Thread', 'sleep', {1000 * life + 1000}L)"
    sql(spark, f"create table slow as select id, {pause} as pause from range(1)")
    assert branch.table("slow").info().rows == 1
    first, metadata = vended[0], branch.table("slow").info().metadata_location
    with pytest.raises(S3Error, match="AccessDenied"):
        first.minio().get_object(first.bucket, metadata.split("/", 3)[3])


def test_reads_corries_view_and_keeps_its_own(spark, branch):
    branch.import_table("trips", {"id": [1, 2], "fare": [5, 10]})
    create_view(checkout_of(branch), "dear", "select id from trips where fare > 5")
    assert sql(spark, "select * from dear") == [[2]]
    sql(spark, "create view own as select id from trips")
    sql(spark, "create or replace view own as select max(fare) as most from trips")
    sql(spark, "alter view own rename to most")
    assert sql(spark, "select * from most") == [[10]]
    sql(spark, "drop view dear")
    assert branch.views() == ["most"]
