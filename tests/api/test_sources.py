"""Syncs that the service repeats."""

import re
import threading
import time
from dataclasses import replace

import httpx
import pytest

import corrie
from corrie.catalog import scheduler
from corrie.catalog.schema.schedules import schedules
from corrie.schedules import interval, span
from corrie.storage.store import Store
from corrie_services.api import worker
from support.commands import wait_for
from support.service import serving


@pytest.fixture(scope="module")
def service(new_lake):
    with new_lake() as lake, serving(lake) as service:
        yield service


def after_next_run(sources, schedule):
    """The schedule once a later job than the one that it names has ended."""

    def ended():
        (now,) = (each for each in sources.list() if each.id == schedule.id)
        before = schedule.last_success, schedule.last_error_at
        return (now.last_success, now.last_error_at) != before and now

    return wait_for(ended)


@pytest.mark.parametrize(
    ("text", "seconds"), [("45s", 45), ("30m", 1800), ("1h30m", 5400), ("7d", 604800)]
)
def test_interval_is_read_and_written_alike(text, seconds):
    assert (interval(text), span(seconds)) == (seconds, text)


@pytest.mark.parametrize("every", ["", "60", "1 hour", "-1h", "0s", "1y", "60w", 0, float("nan")])
def test_what_is_no_interval_is_refused(every):
    with pytest.raises(corrie.InvalidInputError, match="Write it as 30m"):
        interval(every)


@pytest.mark.parametrize("any_lake", ["sqlite", "postgresql"], indirect=True)
def test_each_run_goes_to_one_of_two_replicas_and_runs_never_overlap(any_lake, monkeypatch):
    monkeypatch.setattr(worker, "_POLL_SECONDS", 0.01)
    monkeypatch.setattr(worker, "_SCHEDULE_SECONDS", 0)
    own, runs, release = any_lake._connection, [], threading.Event()
    other = type(own).as_owner(own.settings)

    def handle(_, payload):
        runs.append(payload["source"])
        assert release.wait(60)
        return {"counts": {"added": len(runs)}}

    sources, handlers = any_lake.sources, {scheduler.KIND: handle}
    with worker.running(own, handlers), worker.running(other, handlers):
        added = sources.add("wiki", "/srv/wiki", every="1h")
        wait_for(lambda: runs)
        assert sources.refresh(added.id).status == "running"
        scheduler.queue_due(other.database, 3)
        assert len(own.jobs.recent()) == 1
        release.set()
        wait_for(lambda: sources.list()[0].last_result == {"added": 2})
        for count in range(3, 8):
            assert after_next_run(sources, sources.refresh(added.id)).last_result["added"] == count
    other.close()
    assert runs == ["/srv/wiki"] * 7
    assert [job.state for job in own.jobs.recent()] == ["done"] * 7


def test_schedules_leave_room_for_other_jobs_and_a_removed_one_does_not_run(lake):
    database, queue = lake._connection.database, lake._connection.jobs
    first, *_ = [lake.sources.add(name, "/srv/wiki", every=60) for name in "abc"]
    for _ in range(2):
        scheduler.queue_due(database, 2)
    assert len(queue.recent()) == 2
    lake.sources.remove(first.id)
    assert len(queue.recent()) == 1
    scheduler.queue_due(database, 2)
    assert {each.job for each in lake.sources.list()} == {job.id for job in queue.recent()}

    # After a week's outage a source runs once.
    with database.write() as sql:
        sql.execute(schedules.update().values(next_at=time.time() - 604800, job=None))
    scheduler.queue_due(database, 2)
    assert all(each.next_run.timestamp() > time.time() for each in lake.sources.list())


def test_service_keeps_a_corpus_fresh_and_shows_how_fresh(service, folder):
    for name in ("leave", "travel", "secret-plan"):
        folder[f"{name}.md"] = f"The rules on {name}."
    lake = service.connect("zoltan", "admin")
    options = {"every": "1h", "allow": ["everyone"], "approve": True, "model": "fast"}
    added = lake.sources.add("wiki", folder.path, **options)
    assert (added.status, added.age, added.last_success) == ("waiting", None, None)

    def figures():
        text = httpx.get(f"{service.url}/metrics").text
        assert not re.search(f"wiki|{folder.path.parent.name}|zoltan", text)
        found = re.findall(rf'corrie_source_(\w+){{id="{added.id}"}} (.*)', text)
        return {name: float(value) for name, value in found}

    good = after_next_run(lake.sources, added)
    assert (good.status, good.last_result["added"], good.last_error) == ("ok", 3, None)
    assert len(service.connect().ref().corpus("wiki").documents()) == 3
    assert lake.ref().log()[0].author == "zoltan"
    shown = figures()
    assert shown.pop("age_seconds") >= good.age > 0
    assert shown == {
        "interval_seconds": 3600,
        "last_success_timestamp_seconds": pytest.approx(good.last_success.timestamp(), abs=0.01),
        "last_error_timestamp_seconds": 0,
        "failed_files": 0,
    }

    # By hand, a folder that has lost most of its files only warns.
    del folder["leave.md"], folder["travel.md"]
    bad = after_next_run(lake.sources, lake.sources.refresh(added.id))
    assert (bad.status, bad.last_success) == ("failed", good.last_success)
    assert "2 of its 3 documents" in bad.last_error
    assert len(lake.ref().corpus("wiki").documents()) == 3
    assert figures()["last_error_timestamp_seconds"] > shown["last_success_timestamp_seconds"]

    meant = after_next_run(lake.sources, lake.sources.refresh(added.id, allow_removal=True))
    assert (meant.status, meant.last_result["removed"]) == ("ok", 2)
    assert (meant.last_error, meant.options) == (bad.last_error, added.options)

    # A sync in which every file fails is no success, and an erasure reaches its report.
    folder["secret-plan.md"] = b"\0\1\2" * 100
    broken = after_next_run(lake.sources, lake.sources.refresh(added.id))
    assert broken.last_error.startswith("No file could be synced. secret-plan.md: ")
    lake.branch().corpus("wiki").remove("secret-plan.md", erase=True)
    assert "secret-plan" not in repr([lake.sources.list(), lake._connection.jobs.recent()])
    lake.sources.remove(added.id)
    assert figures() == {}


def test_bucket_is_read_with_the_servers_keys_and_its_failures_are_listed(service, cli):
    root = service.lake._connection.storage.root
    inbox = Store(replace(root.credentials, bucket=f"{root.bucket}-inbox"))
    inbox.ensure_bucket()
    inbox.put("a.md", b"The rules on leave.")
    inbox.put("empty.md", b" ")
    sources = service.connect("zoltan", "admin").sources
    added = sources.add("inbox", f"s3://{inbox.bucket}/", every="1d", model="fast")
    assert after_next_run(sources, added).status == "ok"
    listed = cli("source", "list", env=service.env("zoltan", "admin")).output
    assert f"1 added, 1 pending, 1 failed\n\n{added.id}: Failed: empty.md: It is empty" in listed
    sources.remove(added.id)


def test_commands_add_list_and_remove_a_source(cli, folder, monkeypatch):
    monkeypatch.chdir(folder.path.parent)
    added = cli("source", "add", "wiki", "source", "--every", "1h", "--json").json
    again = cli("source", "add", "wiki", folder, "--every", "2h", "--allow", "everyone", "--json")
    assert (again.json["id"], again.json["source"]) == (added["id"], str(folder))
    assert again.json["options"] == {"allow": ["everyone"]}
    other = cli("source", "add", "wiki", "elsewhere", "--every", "1d", "--json").json
    assert re.search(rf"wiki +main +{folder} +2h +waiting +never", cli("source", "list").output)
    assert "by its id" in cli("source", "remove", "wiki", exit_code=1).output
    cli("source", "remove", "wiki", "source")
    cli("source", "remove", other["id"])
    assert cli("source", "list", "--json").json == {"sources": []}
    events = cli("audit", "--action", "source", "--json").json["events"]
    assert [event["action"] for event in events] == ["source.remove"] * 2 + ["source.add"] * 3


def test_routes_page_the_sources_and_refuse_what_cannot_run(service):
    admin, new = service.client("zoltan", "admin"), {"source": "/nowhere", "every": "1d"}
    ids = sorted(admin.post("/v1/sources", json=new | {"corpus": c}).json()["id"] for c in "ab")
    page = admin.get("/v1/sources", params={"limit": 1}).json()
    rest = admin.get("/v1/sources", params={"limit": 1, "after": page["next"]}).json()
    assert ([s["id"] for s in page["sources"] + rest["sources"]], rest["next"]) == (ids, None)
    assert [admin.delete(f"/v1/sources/{id}").status_code for id in ids * 2] == [200, 200, 404, 404]
    for fault in (
        {"source": "https://ada:hunter2@localhost/"},
        {"source": "gopher://localhost/"},
        {"source": "relative/folder"},
        {"ref": "nowhere"},
        {"allow": ["ada"]},
        {"corpus": "a/b"},
        {"ray": "auto"},
    ):
        reply = admin.post("/v1/sources", json=new | {"corpus": "a"} | fault)
        assert (reply.is_client_error, "hunter2" in reply.text) == (True, False), fault
    assert admin.get("/v1/sources").json()["sources"] == []
