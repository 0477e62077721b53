"""The real dbt, with the adapter installed from its folder and the profile in the manual."""

import json
import os
import re
import shutil
import subprocess
import sys
from datetime import date
from decimal import Decimal

import pytest

from support import engines, uv
from support.commands import BIN, ROOT

HEADER = "trip_id,pickup,zone,km,fare,tip\n"
# Day 2 has a new row, a changed one, and a column that day 1 lacks.
ROWS = """
{% if var("day") == 1 %}
from (values (1, 'a', 0), (2, 'b', 0)) t(id, "order", gone)
{% else %}
from (values (2, 'B', 20), (3, 'c', 30)) t(id, "order", added)
{% endif %} -- a last comment
"""
INCREMENTAL = {
    "appended": "on_schema_change='append_new_columns', partition_by='bucket(2, id)'",
    "Merged": "unique_key='id', on_schema_change='sync_all_columns'",
    "replaced": "unique_key=['id'], incremental_strategy='delete+insert', on_schema_change='sync_all_columns'",  # noqa: E501
    "strict": "on_schema_change='fail'",
    "lenient": "",
}
PROJECT = {
    "dbt_project.yml": """
name: all
profile: corrie
seeds: {all: {odd: {+column_types: {price: 'decimal(6, 2)', zip: varchar}}}}
""",
    "seeds/odd.csv": "n,price,zip,day,ok,a b\n9007199254740993,1.10,01234,2026-01-02,true,it's ?\n2,,,,,\n",  # noqa: E501
    "models/day.sql": "{{ config(materialized='ephemeral') }}" + ROWS,
    "models/flipped.sql": """
        {{ config(materialized='view' if var('day') == 1 else 'table',
                  post_hook=after_commit('create or replace table hooked as from {{ this }}')) }}
        select count(*) as n from {{ ref('odd') }}""",
    "models/unit.yml": """
unit_tests:
  - name: counts
    model: flipped
    given: [{input: ref('odd'), rows: [{n: 1}]}]
    expect: {rows: [{n: 1}]}
""",
    "snapshots/kept.sql": """{% snapshot kept %}
        {{ config(strategy='check', unique_key='id', check_cols=['name']) }}
        select id, "order" as name from {{ ref('day') }} {% endsnapshot %}""",
    **{
        f"models/{name}.sql": f"{{{{ config(materialized='incremental', {options}) }}}}"
        "select * from {{ ref('day') }}"
        for name, options in INCREMENTAL.items()
    },
}


@pytest.fixture(scope="module")
def dbt_env(tmp_path_factory):
    home, adapter = engines.dbt_folder(), tmp_path_factory.mktemp("adapter")
    install = [uv(), "pip", "install", "--quiet", "--no-deps", "--python", sys.executable]
    subprocess.run([*install, "--target", adapter, ROOT / "integrations/dbt-corrie"], check=True)
    paths = filter(None, [str(adapter), os.environ.get("PYTHONPATH")])
    return {
        "PATH": f"{BIN}:{home / 'bin'}:{os.environ['PATH']}",
        "PYTHONPATH": ":".join(paths),
        "DO_NOT_TRACK": "1",
    }


@pytest.fixture
def run(server, dbt_env, tmp_path):
    """Runs a command in a folder that holds the manual's profile."""
    [profile] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/tools.md").read_text(), re.S)
    assert profile == (ROOT / "examples/elt/profiles.yml").read_text()
    (tmp_path / "profiles.yml").write_text(profile)
    env = os.environ | dbt_env | server.env("wen", "writer") | {"BRANCH": "work"}

    def run(*command, exit_code=0):
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == exit_code, done.stdout + done.stderr

    return run


def rows(ref, query):
    return [tuple(row.values()) for row in ref.sql(query).to_pylist()]


def test_example_merges_a_good_day_and_nothing_of_a_bad_one(lake, run, tmp_path):
    shutil.copytree(ROOT / "examples/elt", tmp_path / "elt")
    (tmp_path / "in").mkdir()
    (tmp_path / "in/1.csv").write_text(
        f"{HEADER}1,2026-03-01 10:00:00,Airport,1.5,10.5,1.0\n2,2026-03-01 11:00:00,Centre,1,0,0\n"
    )
    run("elt/daily.sh", "monday", "in")
    main = lake.branch("main")
    assert rows(main, "from marts.revenue") == [(date(2026, 3, 1), "North", 1, 14.0)]
    assert "dbt: model.taxis.revenue" in [commit.message for commit in lake.ref("monday").log()]

    monday = main.commit
    (tmp_path / "in/2.csv").write_text(f"{HEADER}3,2026-03-02 10:00:00,Nowhere,1.5,5.5,0.5\n")
    run("elt/daily.sh", "tuesday", "in", exit_code=1)
    assert main.commit == monday
    tuesday = lake.ref("tuesday")
    assert rows(tuesday, "select count(*) from raw.trips") == [(3,)]
    assert rows(tuesday, "select trip_id, district from marts.trips order by 1") == [
        (1, "North"),
        (3, None),
    ]


def test_second_build_changes_each_kind_of_model_as_it_is_configured(lake, run, tmp_path):
    for name, text in PROJECT.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    work = lake.create_branch("work")
    # One process for all three, since dbt takes seconds to start.
    script = """if True:
        from dbt.cli.main import dbtRunner
        def failed(*command, day):
            done = dbtRunner().invoke([*command, "--vars", f"day: {day}"])
            return {r.node.name: r.message for r in done.result if r.status in ("error", "fail")}
        assert failed("build", day=1) == {}
        errors = failed("build", day=2)
        assert errors.keys() == {"strict", "lenient"}, errors
        assert "add column" in errors["strict"] and "Nothing was written" in errors["lenient"]
        assert dbtRunner().invoke(["docs", "generate", "--no-compile", "--vars", "day: 2"]).success
    """
    run(engines.dbt_folder() / "bin/python", "-c", script)

    assert rows(work, "from marts.odd order by n desc") == [
        (2**53 + 1, Decimal("1.10"), "01234", date(2026, 1, 2), True, "it's ?"),
        (2, None, None, None, None, None),
    ]
    assert rows(work, "from marts.appended order by all") == [
        (1, "a", 0, None),
        (2, "B", None, 20),
        (2, "b", 0, None),
        (3, "c", None, 30),
    ]
    for name in ("merged", "replaced"):
        found = rows(work, f"from marts.{name} order by id")
        assert found == [(1, "a", None), (2, "B", 20), (3, "c", 30)]
    for name in ("strict", "lenient"):
        assert rows(work, f"from marts.{name} order by id") == [(1, "a", 0), (2, "b", 0)]
    history = "select id, name, dbt_valid_to is null from marts.kept order by all"
    assert rows(work, history) == [(1, "a", True), (2, "B", True), (2, "b", False), (3, "c", True)]
    assert rows(work, "from hooked") == [(2,)]
    built = {"odd", "flipped", "kept", *map(str.lower, INCREMENTAL)}
    assert set(work.tables()) == {"hooked", *(f"marts.{name}" for name in built)}
    catalog = json.loads((tmp_path / "target/catalog.json").read_text())["nodes"]
    assert catalog["seed.all.odd"]["columns"]["price"]["type"] == "DECIMAL(6,2)"
    assert lake.ref("main").tables() == []
