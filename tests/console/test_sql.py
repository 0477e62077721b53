"""An analyst's jobs on the SQL page."""

import json
from urllib.parse import urlencode

import psutil
import pyarrow as pa
import pytest
from playwright.sync_api import expect

from console.test_console import button, downloaded
from support.commands import wait_for
from support.service import serving

ENDLESS = "select sum(hash(range)) from range(1_000_000_000_000_000)"
LATE_TRIP = pa.table({"id": [4], "zone": ["S"], "fare": [100]})
LONG = "Retard moyen de tous les trains à l'arrivée (si la liaison est concurrencée par un vol)"


@pytest.fixture(scope="module")
def service(new_lake):
    with new_lake() as lake:
        main = lake.branch("main")
        trips = {"id": [1, 2, 2**53 + 1], "zone": ["<b>N</b>", "=1+1", None], "fare": [5, -10, 20]}
        main.import_table("trips", pa.table(trips))
        main.import_table("trains", pa.table({LONG: [1.5], "order": [1]}))
        # No time limit can end a query before Stop does.
        with serving(lake, sql_seconds=3600) as service:
            yield service


def at(query, **more):
    return f"sql?{urlencode({'q': query, **more})}"


def editor(page):
    return page.get_by_role("textbox", name="Query")


def write(page, text):
    editor(page).focus()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.insert_text(text)


def run(page, query):
    write(page, query)
    page.keyboard.press("Control+Enter")


def cells(page):
    return page.get_by_role("cell")


def saved(page, name):
    return downloaded(page, name).path().read_bytes().decode()


def busy_workers():
    """The server's processes that are at work on a query."""
    workers = [p for p in psutil.Process().children(True) if _is_worker(p)]
    return [worker for worker in workers if worker.cpu_percent(0.3) > 5]


def _is_worker(process):
    try:
        return "corrie.sql.worker" in " ".join(process.cmdline())
    except psutil.Error:
        return False


@pytest.mark.parametrize("way", ["stop", "leave"])
def test_stop_or_leaving_ends_the_query_on_the_server(visit, way):
    page = visit(at("select 1 as n"))
    expect(cells(page)).to_have_text(["1"])
    run(page, ENDLESS)
    # Twice over, since a worker is also busy while it starts.
    [worker] = wait_for(lambda: {*busy_workers()} & {*busy_workers()})
    if way == "leave":
        page.get_by_role("link", name="Branches").click()
    else:
        button(page, "Stop").press("Enter")
        expect(page.get_by_text("Stopped.")).to_be_visible()
        expect(button(page, "Run")).to_be_focused()
    wait_for(lambda: not worker.is_running())
    assert not busy_workers()


def test_a_link_shows_a_colleague_the_same_numbers_after_the_branch_moved(service, visit):
    branch = service.lake.branch("main").fork("moving")
    branch.table("trips").delete("fare < 0")
    page = visit("sql?ref=moving")
    run(page, "select sum(fare) from trips")
    expect(cells(page)).to_have_text(["25"])
    page.evaluate("() => { navigator.clipboard.writeText = (text) => (window.copied = `${text}`) }")
    button(page, "Copy link").click()
    branch.import_table("trips", LATE_TRIP, mode="append")

    colleague = visit(page.evaluate("window.copied").partition("#/")[2])
    expect(cells(colleague)).to_have_text(["25"])
    expect(editor(colleague)).to_have_text("select sum(fare) from trips")
    expect(colleague.get_by_role("note")).to_contain_text("not the latest")
    page.reload()
    expect(cells(page)).to_have_text(["125"])


def test_a_result_stays_under_its_own_text_through_edits_back_and_reload(visit, accessible):
    page = visit(at("select 1 as one"))
    output = page.get_by_role("region", name="Output")
    expect(cells(page)).to_have_text(["1"])
    write(page, "select 2 as two")
    expect(output).to_contain_text("This output is from:select 1 as one")
    page.reload()
    expect(editor(page)).to_have_text("select 2 as two")
    expect(output).to_contain_text("This output is from:select 1 as one")
    accessible(page)
    button(page, "Run").click()
    expect(cells(page)).to_have_text(["2"])
    expect(output).not_to_contain_text("This output is from")
    page.go_back()
    expect(cells(page)).to_have_text(["1"])
    expect(editor(page)).to_have_text("select 1 as one")

    page.get_by_text("trips", exact=True).click()
    expect(page.get_by_role("term")).to_have_text(["id", "zone", "fare"])
    button(page, "Show some rows").click()
    expect(editor(page)).to_contain_text("from trips")
    expect(cells(page)).to_have_text(
        ["1", "<b>N</b>", "5", "2", "=1+1", "-10", "9007199254740993", "NULL", "20"]
    )
    run(page, "select nope from trips")
    expect(page.get_by_role("alert")).to_contain_text("nope")


def test_a_download_is_the_result_on_the_screen_at_its_commit(service, visit):
    branch = service.lake.branch("main").fork("downloads")
    page = visit(at("select uuid() as drawn", ref="downloads"))
    drawn = cells(page).text_content()
    assert saved(page, "Download CSV") == f"drawn\r\n{drawn}\r\n"
    assert json.loads(saved(page, "Download JSON"))["rows"] == [[drawn]]

    awkward = """select *, -1.50 as "-a,b", [zone, ''] as list, '' as blank, e' @"x"\\n' as quoted,
        timestamp '2024-03-10 02:30' as at_, true as yes, 'nan'::double as nan
        from trips order by id"""
    run(page, awkward)
    expect(cells(page).first).to_have_text("1")
    json_ = {"query": awkward}
    served = service.client().post("/v1/sql", json=json_, headers={"Accept": "text/csv"})
    assert saved(page, "Download CSV") == served.text

    run(page, "select fare from trips, range(400)")
    expect(page.get_by_text("The first 1,000 rows")).to_be_visible()
    branch.import_table("trips", LATE_TRIP, mode="append")
    assert len(saved(page, "Download CSV").splitlines()) == 1 + 3 * 400


def test_the_editor_completes_names_and_lets_the_keyboard_out(visit, accessible):
    page = visit("sql")
    expect(editor(page)).to_be_focused()
    write(page, "from ")
    for typed, offered, then in [
        ("trai", "trains", " t select "),
        ("Retar", LONG, ", "),
        ("t.ord", "order", " "),
    ]:
        page.keyboard.type(typed)
        page.get_by_role("option", name=offered).first.click()
        page.keyboard.insert_text(then)
    expect(editor(page)).to_have_text(f'from trains t select "{LONG}", t."order"')
    keyword = editor(page).get_by_text("select", exact=True)
    assert keyword.evaluate("word => getComputedStyle(word).fontWeight") == "600"
    page.keyboard.press("Tab")
    expect(button(page, "Run")).to_be_focused()
    page.keyboard.press("Enter")
    expect(cells(page)).to_have_text(["1.5", "1"])

    page.get_by_role("region", name="Tables").get_by_text("trains").click()
    for region in ("Tables", "Result"):
        name = page.get_by_role("region", name=region).get_by_text(LONG)
        assert name.evaluate(
            "name => name.scrollWidth <= name.clientWidth && name.clientWidth < 400"
        )
    accessible(page)


def marks(page, kind):
    return page.locator(f'figure g[aria-label="{kind}"] > *')


def ticks(page, axis):
    return marks(page, f"{axis}-axis tick label")


def test_a_chart_has_a_line_for_each_group_and_times_as_they_were_written(visit, accessible):
    # In the browser's zone, half past two did not exist on that day.
    query = """select id, fare, colour, day from (values
        (1, 'yellow', timestamp '2024-03-10 03:00', 3), (2, 'yellow', '2024-03-10 02:00', 1),
        (3, 'green', '2024-03-10 02:00', 2), (4, 'green', '2024-03-10 03:00', 2),
        (5, 'green', null, 900)) as t(id, colour, day, fare)"""
    page = visit(at(query, view="chart"), timezone_id="America/Los_Angeles")
    expect(page.get_by_role("img", name="fare by day, for each colour")).to_be_visible()
    expect(marks(page, "line")).to_have_count(2)
    expect(ticks(page, "x").first).to_have_text("2:00AM")
    expect(ticks(page, "y")).to_have_text(["1", "2", "3"])
    expect(page.get_by_text("Not drawn: 1 row where day is NULL")).to_be_visible()
    # By name, so that a group keeps its colour in whichever order the rows come.
    expect(page.locator(".plot-swatch")).to_have_text(["green", "yellow"])
    legend = [swatch.get_attribute("fill") for swatch in page.locator(".plot-swatch svg").all()]
    assert {line.get_attribute("stroke") for line in marks(page, "line").all()} == set(legend)
    accessible(page)

    page.get_by_role("combobox", name="Group").select_option("none")
    page.reload()
    expect(page.get_by_role("img", name="fare by day", exact=True)).to_be_visible()
    expect(marks(page, "dot")).to_have_count(4)


def test_a_chart_keeps_big_integers_apart_and_draws_bars_to_scale(visit):
    page = visit(at("select zone, fare, id from trips order by id", view="chart"))
    expect(page.get_by_role("img", name="fare by zone")).to_be_visible()
    expect(ticks(page, "y")).to_have_text(["<b>N</b>", "=1+1", "NULL"])
    widths = [float(bar.get_attribute("width")) for bar in marks(page, "bar").all()]
    assert [width / widths[0] for width in widths] == pytest.approx([1, 2, 4])

    run(page, "select range as step, 9007199254740993 + range as n from range(6)")
    expect(ticks(page, "y")).to_have_text([f"{2**53 + n:,}" for n in range(1, 7)])
    assert len({dot.get_attribute("cy") for dot in marks(page, "dot").all()}) == 6

    run(page, "select range as step, range % 7 as n from range(1200)")
    expect(marks(page, "dot")).to_have_count(1200)
    run(page, "select 'z' || range as zone, range as n from range(61)")
    expect(page.get_by_text("Only the first 60 of 61 values of zone")).to_be_visible()


def test_a_chart_starts_afresh_with_the_axes_that_its_columns_suggest(visit):
    page = visit(at("select range * 7 % 5 as n, range as seats from range(6)", view="chart"))
    expect(page.get_by_role("img", name="n by seats")).to_be_visible()
    page.get_by_role("combobox", name="Kind").select_option("Dots")

    run(page, "select unnest([date '2011-01-01', '2012-01-01']) as began, unnest([1, 2]) as n")
    expect(ticks(page, "x")).to_have_text(["2011", "2012"])
    expect(marks(page, "rect")).to_have_count(2)
    run(page, "select unnest([201111, 201112, 201201]) as month, unnest([1, 2, 3]) as n")
    expect(ticks(page, "x")).to_have_text(["Nov2011", "Dec", "Jan2012"])
    run(page, "select unnest([time '20:00', '09:30']) as clock, unnest([1, 2]) as n")
    expect(ticks(page, "y")).to_have_text(["09:30:00", "20:00:00"])


def test_text_of_many_lines_is_folded(visit):
    page = visit(at("select 'First' || repeat(chr(10) || 'more', 9) as note from range(4)"))
    expect(cells(page).first).to_have_text("First", use_inner_text=True)
    cells(page).first.get_by_text("First").click()
    expect(cells(page).first).to_contain_text("more", use_inner_text=True)
