"""Reviewing and merging: what is shown is what gets merged, and what is offered works."""

import pyarrow as pa
import pytest
from playwright.sync_api import expect

from support import corpus

HOSTILE = "<img src=x onerror=\"document.title='run'\">"


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def submit(page, verb):
    button(page.get_by_role("dialog"), verb).click()


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def fork(service, name):
    """A new branch, the new branch that it came from, and the page of the two."""
    target = service.lake.branch("main").fork(f"{name}-target")
    return target.fork(name), target, f"branches?ref={name}&into={target.name}"


def offer_merge(service, visit, name):
    source, target, place = fork(service, name)
    source.files("seen").put({"a": b""})
    page = visit(place, "writer")
    expect(button(page, f"Merge into {target.name}")).to_be_visible()
    return page, source, target


def merge(page, target):
    button(page, f"Merge into {target.name}").click()
    submit(page, "Merge")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.get_by_role("heading", name=f"History of {target.name}")).to_be_visible()


def test_a_reader_sees_all_that_a_merge_brings_and_no_button(service, visit, accessible):
    source, _, place = fork(service, "all")
    source.pack(
        "words",
        pa.table({"key": ["a", "b"], "label": ["x", "y"], "text": ["A", "B"]}),
        key="key",
        label="label",
    )
    source.merge("all-target")
    source.relabel("words", {"a": "y"})
    source.execute("update trips set fare = 21 where fare = 20; create view v as select 1 as one")
    source.files("raw").put({f"{n:02}.txt": b"" for n in range(17)}, message=HOSTILE)
    source.corpus("handbook").remove("*.md")
    page = visit(place)
    changes = region(page, "Changes")
    expect(changes).to_contain_text("A merge brings 4 commits")
    row = changes.get_by_role("row").filter(has_text="9007199254740993")
    expect(row.get_by_role("deletion")).to_have_text("20")
    expect(row.get_by_role("insertion")).to_have_text("21")
    expect(changes.get_by_role("row", name="changed").filter(has_text="x y")).to_be_visible()
    expect(changes.get_by_role("row", name="removed")).to_contain_text(["people/leave.md"])
    expect(changes).to_contain_text("select 1 as one")
    button(page, "Next changes to raw").press("Enter")
    expect(changes.get_by_role("row", name="added")).to_contain_text(["15.txt", "16.txt"])
    expect(button(page, "Next changes to raw")).to_be_focused()
    button(page, "View a").click()
    expect(page.get_by_role("figure")).to_contain_text("Label: y, was x")
    submit(page, "Close")
    expect(region(page, "History").get_by_role("listitem").nth(1)).to_contain_text(HOSTILE)
    expect(page.get_by_role("button").filter(has_text="Merge")).to_have_count(0)
    assert "budget" not in page.content()
    accessible(page)


def test_conflicts_show_what_clashes_and_both_sides_can_be_kept(service, visit, accessible):
    source, target, place = fork(service, "clash")
    source.execute("update trips set fare = 6 where id = 1; delete from trips where id = 2")
    source.table("trips").add_columns({"place": "rank() over (order by fare)"})
    target.execute("update trips set fare = 7 where id = 1; insert into trips values (4, 'S', 1)")
    page = visit(place, "writer")
    conflict = page.get_by_role("group", name="table trips")
    expect(conflict.get_by_role("row", name="clash-target").get_by_role("mark")).to_have_text("7")
    expect(conflict).to_contain_text(
        "Drops all that clash-target did to it: 1 row added, 1 changed"
    )
    expect(button(page, "Merge into clash-target")).to_have_count(0)
    assert "--" not in conflict.inner_text()
    conflict.get_by_label("Keep both, with clash’s where they clash").check()
    accessible(page)
    merge(page, target)
    rows = target.sql("select fare, place from trips order by fare").to_pydict()
    assert rows == {"fare": [1, 6, 20], "place": [1, 2, 3]}


def test_naming_a_key_makes_it_possible_to_keep_both(service, visit):
    source, target, place = fork(service, "keyless")
    source.import_table("alike", {"a": [1, 1, 2, 1], "b": [1, 1, 1, 2], "n": [1, 2, 1, 1]})
    source.merge(target)
    for side, n in ((source, 8), (target, 9)):
        side.execute(f"update alike set n = {n} where n = 2")
        side.files("both").put({"a": str(n).encode()})
    page = visit(place, "writer")
    table, files = (
        page.get_by_role("group", name=n, exact=True) for n in ("table alike", "files both")
    )
    files.get_by_label("Keep both, with keyless’s").check()
    with page.expect_download() as download:
        button(files, "Download: a").last.click()
    assert download.value.path().read_bytes() == b"9"
    expect(table.get_by_label("Keep both")).to_have_count(0)
    button(table, "Match by these").click()
    table.get_by_label("Keep both, with keyless’s").check()
    merge(page, target)
    assert target.sql("select max(n) from alike")[0][0].as_py() == 8
    assert target.files("both").open("a").read() == b"8"


def test_what_was_not_kept_stays_on_the_page(service, visit):
    source, target, place = fork(service, "lost")
    source.execute("update trips set fare = 66 where id = 1")
    target.drop_table("trips")
    page = visit(place, "writer")
    expect(page.get_by_role("radio")).to_have_count(2)
    expect(page.get_by_role("group", name="table trips").get_by_text("66")).to_be_visible()
    page.get_by_label("Keep only lost-target’s").check()
    expect(region(page, "Merge")).to_contain_text("This changes nothing in lost-target")
    merge(page, target)
    page.go_back()
    expect(region(page, "Changes")).to_contain_text("Nothing to merge. lost was merged")
    expect(region(page, "Left out").get_by_role("insertion")).to_have_text("66")


def test_a_table_and_a_view_of_one_name_each_show_what_would_be_lost(service, visit, accessible):
    source, target, place = fork(service, "rivals")
    source.execute("create view cheap as select 'from the view' as origin")
    target.execute("create table cheap as select 'from the table' as origin")
    page = visit(place, "writer")
    conflict = page.get_by_role("group", name="view cheap")
    expect(conflict.get_by_role("cell", name="from the table")).to_be_visible()
    expect(conflict).to_contain_text("'from the view'")
    accessible(page)
    conflict.get_by_label("Keep only rivals’s").check()
    merge(page, target)
    assert target.sql("from cheap").to_pydict() == {"origin": ["from the view"]}


def test_an_approved_version_under_a_pending_one_can_be_read(service, visit):
    source, _, place = fork(service, "layers")
    recipe = source.corpus("handbook").info().recipe
    for text, approve in (("Dogs are welcome.", True), ("Dogs stay at home.", False)):
        corpus.write(service.lake, {"dogs.txt": text}, "layers", recipe=recipe, approve=approve)
    page = visit(place, "admin")
    for name, text in (("Read the approved", "are welcome"), ("Read", "stay at home")):
        button(page, f"{name} dogs.txt").click()
        expect(page.locator(".reading")).to_contain_text(text)
        submit(page, "Close")


def test_a_link_to_a_deleted_target_says_so_and_compares_with_main(service, visit):
    source, target, place = fork(service, "orphan")
    source.files("kept").put({"a": b""})
    target.delete()
    page = visit(place, "writer")
    expect(page.get_by_text("There is no branch orphan-target")).to_be_visible()
    expect(button(page, "Merge into main")).to_be_visible()


def test_every_check_is_shown_and_the_button_once_they_pass(service, visit, accessible):
    source, target, place = fork(service, "guarded")
    target.protect(["from trips where fare < 0", "select count(*) > 0 from trips"])
    source.files("notes").put({"a": b""})
    page = visit(place, "admin")
    checks = page.get_by_role("list", name="Checks").get_by_role("listitem")
    expect(checks).to_contain_text(["It finds 1 row", "passed"])
    expect(checks.get_by_role("cell", name="-10")).to_be_visible()
    expect(button(page, "Merge into guarded-target")).to_have_count(0)
    accessible(page)
    source.table("trips").delete("fare < 0")
    page.reload()
    expect(checks).to_contain_text(["passed", "passed"])
    merge(page, target)
    expect(region(page, "Protection")).to_contain_text("fare < 0")
    expect(button(page, "Delete branch")).to_have_count(0)


def test_a_merge_that_rights_forbid_is_explained_and_not_offered(service, visit):
    source, _, place = fork(service, "forbidden")
    source.execute("create view ledger as select 1 as n")
    service.lake.access.grant("table", "ledger", "everyone")
    page = visit(place, "writer")
    expect(region(page, "Merge")).to_contain_text("may not write view ledger")
    expect(region(page, "Merge").get_by_role("button")).to_have_count(0)
    page.get_by_role("link", name="bare").click()
    expect(page.get_by_role("heading", name="History of bare")).to_be_visible()
    expect(button(page, "Delete tag")).to_have_count(0)


def test_a_new_branch_is_empty_takes_in_news_and_leads_to_main_once_deleted(service, visit):
    page = visit("branches?into=main", "writer")
    expect(page.get_by_role("heading", name="History of main")).to_be_visible()
    expect(page.get_by_label("Compare with")).to_have_count(0)
    button(page, "New").click()
    page.get_by_label("Name").fill("team/idea")
    page.keyboard.press("Enter")
    expect(region(page, "Changes")).to_contain_text("Nothing to merge. team/idea has no commits")
    expect(region(page, "Merge")).to_have_count(0)

    other, idea = service.lake.branch("main").fork("other"), service.lake.branch("team/idea")
    other.files("news").put({"today.txt": b""})
    page.reload()
    page.get_by_label("Compare with").select_option("other")
    page.get_by_role("link", name="See what is new on other").click()
    merge(page, idea)
    region(page, "History").get_by_role("link", name=idea.commit[:12]).click()
    expect(region(page, "Changes")).to_contain_text("Changes in this commit")
    expect(region(page, "Changes")).to_contain_text("today.txt")

    page.go_back()
    button(page, "Delete branch").click()
    head = idea.files("news").put({"late.txt": b""}).commit
    submit(page, "Delete")
    expect(page.locator(".toast").last).to_contain_text(head[:12])
    expect(page.get_by_role("heading", name="History of main")).to_be_visible()


@pytest.mark.parametrize("side", [0, 1])
def test_a_commit_after_the_review_stops_the_merge_until_it_is_reviewed(service, visit, side):
    page, source, target = offer_merge(service, visit, f"moved-{side}")
    button(page, f"Merge into {target.name}").click()
    (source, target)[side].files("late").put({"a": b""})
    head = target.commit
    submit(page, "Merge")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was merged")
    assert target.commit == head
    submit(page, "Review again")
    expect(region(page, "Changes")).to_contain_text(("late", "has 1 commit that")[side])
    merge(page, target)
    assert all(target.files(name).list() for name in ("seen", "late"))
