"""The Data page: tables, views, files, datasets and their lineage."""

import re
from itertools import combinations

import pyarrow as pa
import pytest
from playwright.sync_api import expect

from corrie.lineage.recorder import recorder
from corrie.lineage.records import Input, Model
from support.media import plain_image, silence
from support.service import serving

RED, BLUE = [255, 0, 0, 255], [0, 0, 255, 255]
COLOUR = "canvas => [...canvas.getContext('2d').getImageData(0, 0, 1, 1).data]"


@pytest.fixture(scope="module")
def service(new_lake):
    with new_lake() as lake:
        main = lake.branch()
        main.tag("bare")
        logs = {f"logs/{n:03}.txt": b"same" for n in range(101)}
        main.files("raw").put(logs | {"in #1/trips.csv": b"id,zone\n1,<b>N</b>\n2,S\n"})
        main.import_table("trips", "corrie://raw/in #1/trips.csv")
        main.create_table("zones", "select zone from trips")
        main.import_table("trips", pa.table({"id": [3], "zone": ["E"]}), mode="append")
        main.execute("create view south as from trips where zone = 'S'")
        main.pack("rides", query="select zone as text from zones")
        run = recorder(lake._connection).record("baseline", "main")
        recorder(lake._connection).add(run.id, (Input("dataset", "rides"),), (), (Model("m", "1"),))

        keys = [f"{n:02}" for n in range(50)]
        labels = ["it's"] * 49 + ["other"]
        main.pack("notes", pa.table({"key": keys, "text": keys, "label": labels}))
        things = {
            "../red": plain_image("red"),
            "blue": plain_image("blue"),
            "cut": plain_image("red")[:40],
            "noise": b"\0\1",
            "page": b"<img src=x onerror=alert(1)>",
            "tone": silence(0.5),
        }
        main.pack("things", pa.table({"key": [*things], "data": [*things.values()]}))
        known = {"key": [*things], "label": ["warm", "cold"] * 3, "quality": [0.5] * 6}
        main.relabel("things", pa.table(known))
        main.pack("scores", pa.table({"key": ["a"], "x": [[1, 2]], "label": [3]}), arrays=True)
        main.tag("v1")
        with serving(lake) as service:
            yield service


def tiles(page):
    return page.get_by_role("list", name="Samples").get_by_role("listitem")


def press(control):
    control.focus()
    control.press("Enter")


def test_a_table_and_a_view_show_their_size_columns_and_rows(visit, accessible):
    page = visit("data")
    entry = page.get_by_role("region", name="trips, table")
    expect(entry).to_contain_text("3 rows")
    expect(entry.get_by_role("cell", name="<b>N</b>")).to_be_visible()
    accessible(page)
    press(page.get_by_role("link", name="Columns"))
    expect(page.get_by_role("row", name="zone string")).to_be_visible()
    press(page.get_by_role("link", name="zones"))
    expect(page.get_by_text("out of date: trips changed")).to_be_visible()

    press(page.get_by_role("link", name="south"))
    expect(page.get_by_role("region", name="south, view")).to_contain_text("1 row")
    press(page.get_by_role("link", name="Open in SQL"))
    expect(page.get_by_role("textbox", name="Query")).to_contain_text("from south")
    expect(page.get_by_role("cell", name="S", exact=True)).to_be_visible()

    page.go_back()
    expect(page.get_by_role("heading", name="south")).to_be_visible()
    page.get_by_label("Ref", exact=True).select_option("bare")
    expect(page.get_by_role("heading", name="No view named south")).to_be_visible()


def test_files_are_browsed_by_folder_and_downloaded(visit, accessible):
    page = visit("data?files=raw")
    expect(page.get_by_text("102 files")).to_be_visible()
    press(page.get_by_role("link", name="logs"))
    press(page.get_by_role("link", name="Next page"))
    downloads = page.get_by_role("button", name="Download")
    expect(downloads).to_have_count(1)
    page.reload()
    expect(downloads).to_have_accessible_name("Download 100.txt")
    accessible(page)

    press(page.get_by_role("navigation", name="Folder").get_by_role("link", name="raw"))
    press(page.get_by_role("link", name="in #1"))
    with page.expect_download() as download:
        press(page.get_by_role("button", name="Download trips.csv"))
    assert download.value.suggested_filename == "trips.csv"
    assert download.value.path().read_bytes() == b"id,zone\n1,<b>N</b>\n2,S\n"


def test_each_sample_gets_a_tile_that_fits_it(visit, accessible):
    page = visit("data?dataset=things")
    assert page.get_by_role("img", name="Image of ../red").evaluate(COLOUR) == RED
    assert page.get_by_role("img", name="Image of blue").evaluate(COLOUR) == BLUE
    shown = ["warm", "quality0.5", "damaged", "00 01", "<img src=x", "0.5 s at 8,000 Hz"]
    expect(tiles(page)).to_contain_text(shown)
    accessible(page)

    press(page.get_by_role("button", name="tone"))
    expect(page.get_by_role("button", name="Play")).to_be_visible()
    expect(page.get_by_label("Correct label")).to_have_count(0)
    page.reload()
    with page.expect_download() as download:
        press(page.get_by_role("dialog", name="tone").get_by_role("button", name="Download"))
    assert download.value.suggested_filename == "tone.wav"
    assert download.value.path().read_bytes() == silence(0.5)


def test_samples_are_paged_and_filtered_in_the_address(visit):
    page = visit("data?dataset=notes")
    press(page.get_by_role("link", name="Next page"))
    expect(tiles(page)).to_contain_text(["48", "49"])
    press(page.get_by_role("link", name="First page"))
    expect(tiles(page)).to_have_count(48)

    condition = page.get_by_label("Filter, in SQL")
    press(page.get_by_role("button", name="Only it's: 49 samples"))
    expect(page.get_by_text("49 of 50 samples")).to_be_visible()
    condition.fill("colour = 1")
    condition.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("colour")
    expect(condition).to_be_focused()
    condition.fill("key > '47' and label <> 'other'")
    condition.press("Enter")
    expect(tiles(page)).to_have_count(1)
    page.reload()
    expect(page.get_by_text("1 of 50 samples")).to_be_visible()
    expect(condition).to_have_value("key > '47' and label <> 'other'")
    press(page.get_by_role("link", name="Open in SQL"))
    press(page.get_by_role("button", name="Run"))
    expect(page.get_by_text("1 row in")).to_be_visible()


def test_a_writer_corrects_labels_on_a_branch_that_the_page_makes(visit, service, accessible):
    def labels(ref):
        query = "select label from samples('things') order by key limit 2"
        return service.lake.ref(ref).sql(query)["label"].to_pylist()

    page = visit("data?dataset=things", "writer")
    press(page.get_by_role("button", name="../red"))
    page.get_by_label("Correct label").select_option("cold")
    accessible(page)
    press(page.get_by_role("button", name="Save on a new branch"))
    expect(page.get_by_label("Ref", exact=True)).to_have_value("things-labels")
    expect(tiles(page).first).to_contain_text("cold")
    expect(page.get_by_role("button", name="../red")).to_be_focused()

    press(page.get_by_role("button", name="blue"))
    page.get_by_label("Correct label").select_option(label="A new class…")
    page.get_by_label("Name of the new class").fill("icy")
    page.keyboard.press("Enter")
    expect(tiles(page).nth(1)).to_contain_text("icy")
    expect(page.get_by_role("button", name="blue")).to_be_focused()
    expect(page.get_by_role("button", name="Only icy: 1 sample")).to_be_visible()
    assert (labels("things-labels"), labels("main")) == (["cold", "icy"], ["warm", "cold"])


def test_a_correction_does_not_replace_a_colleagues_unseen(visit, service):
    branch = service.lake.branch("main").fork("together")
    page = visit("data?dataset=things&ref=together", "writer")
    press(page.get_by_role("button", name="blue"))
    page.get_by_label("Correct label").select_option("warm")
    branch.relabel("things", {"blue": "icy", "../red": "hot"})
    press(page.get_by_role("button", name="Save"))
    expect(page.get_by_role("alert")).to_contain_text("Someone has since labelled it icy")
    press(page.get_by_role("button", name="Save"))
    expect(tiles(page)).to_contain_text(["hot", "warm"])


def test_a_number_is_corrected_from_a_tag_and_a_taken_branch_is_left_alone(visit, service):
    page = visit("data?dataset=scores&sample=a&ref=v1", "writer")
    expect(page.get_by_role("dialog")).to_contain_text(re.compile(r"int64 \[2\].*1, 2"))
    page.get_by_label("Correct label").press("ControlOrMeta+a")
    page.keyboard.type("007")
    page.get_by_label("New branch").fill("main")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("main")
    page.get_by_label("New branch").fill("seven")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Ref", exact=True)).to_have_value("seven")
    fixed, main = (service.lake.ref(ref).dataset("scores") for ref in ("seven", "main"))
    assert (fixed["a"]["label"], fixed.classes, main["a"]["label"]) == (7, (), 3)


def test_lineage_is_a_picture_with_links_and_a_list(visit, accessible):
    page = visit("data?table=zones&tab=lineage")
    picture = page.get_by_role("region", name="Lineage")
    chain = ["raw, set of files", "trips, table", "zones, table", "rides, dataset"]
    boxes = [picture.get_by_label(name) for name in (*chain, "baseline, run", "m/1, model")]
    lefts = [box.bounding_box()["x"] for box in boxes]
    assert lefts == sorted(set(lefts))
    press(page.get_by_text("The same as a list"))
    rows = page.get_by_role("region", name="Links").get_by_role("row")
    expect(rows.nth(1)).to_contain_text(re.compile(r"raw.*in #1/trips\.csv.*went into.*trips"))
    accessible(page)

    press(picture.get_by_role("link", name="rides"))
    expect(page.get_by_role("heading", name="rides")).to_be_visible()
    press(page.get_by_role("link", name="south"))
    expect(page.get_by_role("heading", name="south")).to_be_visible()
    press(page.get_by_role("link", name="Lineage"))
    expect(picture.get_by_role("link")).to_have_count(2)
    press(picture.get_by_role("link", name="trips"))
    expect(picture.get_by_role("link", name="south, view")).to_be_visible()


def test_thirty_nodes_with_cycles_are_laid_out_apart(service, new_page):
    page = new_page()
    page.goto(service.url)
    graphs = page.evaluate("""async () => {
      const { layOut } = await import("./console/pages/data/layers.js");
      let seed = 1;
      const below = (n) => (seed = (seed * 48271) % 2147483647) % n;
      return Array.from({ length: 20 }, () => {
        const widths = new Map(Array.from({ length: 30 }, (_, n) => [n, 50 + below(100)]));
        const edges = [...widths.keys()].slice(1).map((to) => ({ from: below(to), to }));
        for (let n = 0; n < 8; n++) edges.push({ from: below(15) * 2, to: below(15) * 2 + 1 });
        const { places, size } = layOut(widths, edges, { height: 40, gapX: 30, gapY: 10 });
        return [size, [...places.values()].map((p) => [p.x, p.y, p.x + p.width, p.y + p.height])];
      });
    }""")
    for (width, height), boxes in graphs:
        assert len(boxes) == 30
        assert all(x >= 0 and y >= 0 and r <= width and b <= height + 1 for x, y, r, b in boxes)
        for one, other in combinations(boxes, 2):
            assert any(one[n + 2] < other[n] or other[n + 2] < one[n] for n in (0, 1))
