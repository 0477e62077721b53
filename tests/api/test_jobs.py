import threading

import pytest

from corrie.catalog import jobs
from corrie_services.api import worker


@pytest.mark.parametrize("any_lake", ["sqlite", "postgresql"], indirect=True)
def test_a_job_waits_only_for_those_of_its_own_lane(any_lake):
    connection, release, started = any_lake._connection, threading.Event(), []

    def handle(_, payload):
        started.append(payload["name"])
        assert payload["name"] != "long" or release.wait(100)
        return {}

    long, behind, beside = (
        connection.jobs.submit("work", {"name": name}, lane)
        for name, lane in (("long", "a"), ("behind", "a"), ("beside", "b"))
    )
    with worker.running(connection, {"work": handle}):
        jobs.wait(connection.jobs, beside.id)
        assert [connection.jobs.get(job.id).state for job in (long, behind)] == [
            "running",
            "queued",
        ]
        assert jobs.claim(connection.database) is None  # nor does another server take it
        release.set()
        jobs.wait(connection.jobs, behind.id)
    assert sorted(started[:2]) + started[2:] == ["beside", "long", "behind"]
