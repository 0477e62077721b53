"""The Documents and Jobs pages: what a reviewer is shown is what gets approved or rejected."""

import re

import pytest
from playwright.sync_api import expect

from console.conftest import PHONE
from console.test_console import HOSTILE, button, submit
from corrie.access.principal import Principal
from support import corpus
from support.files import zipped

DIRECTORY_GROUP = "group:CN=Finance,OU=Groups"
WEN = Principal("wen", "writer", ("hr",))


@pytest.fixture
def write(service):
    """Puts texts into the corpus `docs` of a branch, with the models that are loaded anyway."""
    lake = service.lake
    recipe = lake.branch().corpus("handbook").info().recipe

    def write(ref, texts, **options):
        if ref not in {each.name for each in lake.refs()}:
            lake.create_branch(ref)
        corpus.write(lake, texts, ref, recipe=recipe, **options)
        return corpus.corpus(lake, ref)

    return write


def choose_files(page, *names, about="About"):
    button(page, "Upload").click()
    files = [
        {"name": n, "mimeType": "text/plain", "buffer": f"{about} {n}.".encode()} for n in names
    ]
    page.get_by_label("Files").set_input_files(files)


def add_readers(page, text):
    page.get_by_label("Add a reader").fill(text)
    page.keyboard.press("Enter")


def picked(page):
    return page.get_by_role("list", name="Readers").get_by_role("listitem")


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def test_a_folder_of_200_is_paged_and_approved_in_one_dialog(write, visit, accessible):
    texts = {f"a[1]*/{n:03}.txt": "A rule." for n in range(200)}
    docs = write("bulk", texts | {"a1b/other.txt": "A rule."}, approve=False)
    page = visit("documents?ref=bulk&corpus=docs", "admin")
    expect(row(page, "a[1]*")).to_contain_text("200 pending")
    link(page, "a[1]*").click()
    for first in ("050.txt", "100.txt"):
        link(page, "Next page").click()
        expect(button(page, first)).to_be_visible()
    page.reload()
    link(page, "Previous page").click()
    expect(button(page, "050.txt")).to_be_visible()
    link(page, "docs").click()

    page.get_by_label("Select a[1]*/", exact=True).press("Space")
    accessible(page)
    write("bulk", {"a[1]*/late.txt": "A rule."}, approve=False)
    button(page, "Approve").press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("Approve 200 documents in a[1]*/?")
    submit(page, "Approve")
    expect(row(page, "a[1]*")).to_contain_text("1 pending")
    assert [d.path for d in docs.documents(pending=True)] == ["a1b/other.txt", "a[1]*/late.txt"]

    page.get_by_label("Only pending").check()
    expect(button(page, "a1b/other.txt")).to_be_visible()
    page.get_by_label("Select this page").check()
    button(page, "Reject").click()
    submit(page, "Reject")
    expect(page.get_by_role("heading", name="Nothing is pending")).to_be_visible()

    page.get_by_label("Only pending").uncheck()
    page.get_by_label("Filter").fill("]*/1")
    expect(button(page, "Select all 100")).to_be_visible()
    page.reload()
    button(page, "Select all 100").click()
    button(page, "Remove").click()
    submit(page, "Remove")
    expect(page.get_by_role("heading", name="No documents match")).to_be_visible()
    assert [d.path for d in docs.documents()] == list(texts)[:100]


def test_readers_are_picked_and_a_mixed_folder_keeps_its_others(service, write, visit, accessible):
    odd = (DIRECTORY_GROUP, r"group:CN=Li\, Bo,OU=x", "group:Sales, EMEA", "group:a;b")
    write("share", {"mix/1.txt": "One."}, readers=["group:hr", "user:bo"])
    docs = write("share", {"mix/2.txt": "Two."}, readers=["group:hr", *odd])
    service.token("ada", groups=["Legal Team"])
    page = visit("documents?ref=share&corpus=docs", "admin", viewport=PHONE)
    page.get_by_label("Select mix/").check()
    button(page, "Readers").click()
    expect(picked(page)).to_have_text(["group:hr", *(f"{r}some" for r in (*odd, "user:bo"))])
    page.get_by_label("Add a reader").fill("legal")
    submit(page, "Save")  # refused, since what was typed is not picked yet
    button(page, "group:Legal Team").click()
    button(page, "Take out user:bo").click()
    accessible(page)
    submit(page, "Save")
    expect(page.get_by_role("dialog")).to_have_count(0)
    shared = {"group:hr", "group:Legal Team"}
    assert [set(d.allow) for d in docs.documents()] == [shared, shared | set(odd)]

    link(page, "mix").click()
    button(page, "Readers of mix/2.txt").click()
    add_readers(page, "group:CN=Pay,OU=x,user:cy; group:Domain Users everyone")
    expect(page.get_by_text("Not a known name: group:CN=Pay,OU=x; user:cy")).to_be_visible()
    submit(page, "Save")
    expect(row(page, "2.txt")).to_contain_text("user:cy")
    typed = {"group:CN=Pay,OU=x", "user:cy", "group:Domain Users", "everyone"}
    assert set(docs.document("mix/2.txt").allow) == shared | set(odd) | typed


def test_a_pending_version_shows_its_sender_its_changes_and_whom_it_lets_in(
    service, write, visit, accessible
):
    path = "pay.txt"
    write("review", {path: "Ada earns 90 a day."}, readers=["group:hr", "user:bo"])
    docs = write("review", {path: "Ada earns plenty a day."}, approve=False)
    service.lake.branch("review").tag("under-review")
    page = visit("documents?ref=under-review&corpus=docs", "admin")
    button(page, f"Review {path}").click()
    expect(button(page, "Approve")).to_be_visible()
    expect(button(page, "Reject")).to_have_count(0)

    page.goto(page.url.replace("under-review", "review"))
    expect(button(page, f"Remove {path}")).to_be_visible()
    readers = row(page, path).locator(".readers")
    expect(readers).to_have_text("Nowgroup:hruser:boOnce approvedeveryone")
    button(page, f"Readers of {path}").click()
    expect(page.get_by_role("dialog")).to_contain_text("New readers do not get that one")
    button(page, "Take out everyone").click()
    add_readers(page, "group:hr, group:sales")
    submit(page, "Save")
    expect(readers).to_have_text("Nowgroup:hrOnce approvedgroup:hrgroup:sales")

    by_wen = {"caller": WEN, "readers": None, "approve": False}
    write("review", {path: "Ada earns 95 a day."}, **by_wen)
    button(page, f"Review {path}").click()
    changes = page.get_by_role("region", name="Changes")
    expect(changes.get_by_role("insertion")).to_have_text("plenty")
    submit(page, "Approve")
    submit(page, "Review again")
    expect(row(page, path)).to_contain_text("from wen")
    button(page, f"Review {path}").click()
    expect(page.get_by_role("dialog")).to_contain_text("wen, just now")
    expect(changes.get_by_role("deletion")).to_have_text("90")
    expect(changes.get_by_role("insertion")).to_have_text("95")
    accessible(page)
    submit(page, "Reject")
    expect(row(page, path).locator(".badge")).to_have_text("approved")
    assert docs.text(path) == "Ada earns 90 a day."


def test_a_reviewer_sees_the_present_readers_of_what_is_pending_and_keeps_their_place(write, visit):
    write("race", {"mix/0.txt": "Open."})
    pending = {f"mix/{n}.txt": f"Closed {n}." for n in (1, 2)}
    docs = write("race", pending, readers=["group:pay"], approve=False)
    page = visit("documents?ref=race&corpus=docs", "admin")
    page.get_by_label("Select mix/").check()
    button(page, "Approve").click()
    expect(page.get_by_role("dialog").locator(".chip")).to_have_text(["group:pay"])
    docs.allow("mix/1.txt", ["everyone"])
    submit(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("mix/1.txt changed after it was listed")
    submit(page, "Review again")
    assert len(docs.documents(pending=True)) == 2

    link(page, "mix").click()
    button(page, "2.txt").click()
    expect(page.get_by_role("dialog")).to_contain_text("This version is pending")
    page.keyboard.press("Escape")
    button(page, "Review mix/1.txt").press("Enter")
    submit(page, "Approve")
    expect(button(page, "1.txt")).to_be_focused()


def test_an_open_document_is_in_the_address_and_shows_its_headings(visit, accessible):
    page = visit("documents")
    link(page, "people").click()
    reading = page.get_by_role("dialog").locator(".reading")
    for _ in range(2):
        button(page, "leave.md").click()
        expect(reading.get_by_role("heading")).to_have_text(["Leave 🌴", "Parental leave"])
        page.keyboard.press("Escape")
        expect(page).not_to_have_url(re.compile("reading"))
    button(page, "leave.md").click()
    page.reload()
    expect(reading).to_contain_text("18 weeks")
    accessible(page)
    expect(page.get_by_role("heading", level=2)).to_have_text("Leave 🌴")
    assert page.locator("a[href*=reading]").count() == 0
    listed = page.get_by_role("main").element_handle()
    page.go_back()
    expect(reading).to_have_count(0)
    assert listed.evaluate("main => main.isConnected")
    page.go_back()
    expect(link(page, "people")).to_be_visible()


def test_a_writer_is_told_what_goes_with_an_archive_and_with_a_pending_version(service, visit):
    def upload(page, members):
        button(page, "Upload").click()
        archive = {"name": "rules.zip", "mimeType": "application/zip", "buffer": zipped(members)}
        page.get_by_label("Files").set_input_files(archive)
        submit(page, "Upload")

    handbook = service.lake.branch("main").fork("archives").corpus("handbook")
    page = visit("documents?ref=archives", "writer")
    upload(page, {"bikes.txt": b"Ride slowly.", "dogs.txt": b"No dogs."})
    expect(link(page, "rules.zip")).to_be_visible()
    handbook.approve("rules.zip")
    upload(page, {"dogs.txt": b"Small dogs."})
    question = page.get_by_role("dialog", name="Replace rules.zip?")
    expect(question).to_contain_text("removed at once")
    button(question, "Replace").click()
    expect(page.get_by_text("Removed 1 document that rules.zip no longer has")).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)
    link(page, "rules.zip").click()
    button(page, "Remove rules.zip/dogs.txt").click()
    expect(page.get_by_role("dialog")).to_contain_text("The approved version goes too")


def test_an_upload_waits_for_approval_shows_as_text_and_is_named_by_its_job(
    service, visit, accessible
):
    handbook = service.lake.branch("main").fork("uploads").corpus("handbook")
    page = visit("documents?ref=uploads", "admin")
    name, path = "a #1 [é]?.txt", "notes/a #1 [é]?.txt"
    button(page, "Upload").click()
    page.get_by_label("Files").set_input_files(
        [
            {"name": name, "mimeType": "text/plain", "buffer": f"Never write {HOSTILE}".encode()},
            {"name": "broken.pdf", "mimeType": "application/pdf", "buffer": b"%PDF-1.7 cut short"},
        ]
    )
    page.get_by_role("textbox", name="Folder").fill("notes")
    submit(page, "Upload")
    expect(page.get_by_role("alert")).to_contain_text("1 of 2 files could not be added")
    page.keyboard.press("Escape")

    button(page, f"Review {path}").click()
    expect(page.get_by_role("region", name="Changes")).to_contain_text(HOSTILE)
    submit(page, "Approve")
    expect(row(page, name)).to_contain_text("approved")
    button(page, name).click()
    expect(page.locator(".reading")).to_contain_text(HOSTILE)
    assert page.title() == "Documents · Corrie"
    page.keyboard.press("Escape")
    button(page, f"Remove {path}").click()
    submit(page, "Remove")
    expect(row(page, name)).to_have_count(0)
    assert handbook.documents("notes/*") == []

    link(page, "Jobs").click()
    expect(row(page, path)).to_contain_text(re.compile("upload to handbook on uploads.*1 added"))
    expect(row(page, "notes/broken.pdf")).to_contain_text("failed")
    accessible(page)


def test_a_writer_keeps_sight_of_an_upload_and_is_asked_before_replacing_it(service, visit):
    handbook = service.lake.branch("main").fork("mine").corpus("handbook")
    page = visit("documents?ref=mine&folder=people/", "writer")
    choose_files(page, "plan.txt", "leave.md")
    button(page, "Take out user:writer").click()
    submit(page, "Upload")
    refusal = page.get_by_role("listitem").filter(has_text="another source")
    expect(refusal).to_contain_text("Rename the file")
    assert not re.search(r"\s/|--", refusal.text_content())
    page.keyboard.press("Escape")
    expect(row(page, "plan.txt")).to_contain_text("user:writer")

    choose_files(page, "plan.txt", about="More on")
    question = page.get_by_role("dialog", name="Replace plan.txt?")
    for answer, text in [("Cancel", "About plan.txt."), ("Replace", "More on plan.txt.")]:
        submit(page, "Upload")
        button(question, answer).click()
        if answer == "Cancel":
            expect(page.get_by_role("alert")).to_contain_text("Nothing was added")
        else:
            expect(page.get_by_role("dialog")).to_have_count(0)
        assert handbook.text("people/plan.txt") == text


def test_a_writer_who_uploads_for_others_is_not_shown_another_corpus(service, visit):
    branch = service.lake.branch("main").fork("others")
    page = visit("documents?ref=others", "writer")
    choose_files(page, "case.txt")
    page.get_by_role("textbox", name="Corpus").fill("legal")
    button(page, "Take out user:writer").click()
    add_readers(page, "group:legal")
    submit(page, "Upload")
    button(page, "Upload for others").click()
    expect(page.get_by_role("heading", name="No documents in legal that you may")).to_be_visible()
    assert branch.corpus("legal").document("case.txt").allow == ("group:legal",)
    button(page, "Upload").click()
    expect(page.get_by_role("textbox", name="Corpus")).to_have_value("legal")
    page.keyboard.press("Escape")
    chooser = page.get_by_role("combobox", name="Corpus")
    chooser.press("ArrowDown")
    expect(link(page, "people")).to_be_visible()
    expect(chooser).to_be_focused()


def test_a_reader_sees_no_closed_folder_and_is_offered_nothing(visit):
    page = visit("documents")
    expect(link(page, "people")).to_be_visible()
    assert "finance" not in page.content()
    link(page, "people").click()
    expect(page.get_by_role("main").get_by_role("button")).to_have_text(["leave.md"])
    expect(page.get_by_role("checkbox").or_(link(page, "Sources"))).to_have_count(0)


def test_a_writer_is_told_why_a_tag_offers_no_upload(service, visit):
    service.lake.branch("main").tag("fixed")
    page = visit("documents?ref=fixed", "writer")
    expect(page.get_by_text("fixed takes no uploads")).to_be_visible()
    expect(button(page, "Upload")).to_have_count(0)


def test_a_source_is_added_shows_its_freshness_and_is_removed(service, visit, folder, accessible):
    service.lake.create_branch("fresh")
    folder["news.txt"] = "The office moves in May."
    page = visit("documents?ref=fresh", "admin")
    link(page, "Sources").click()
    button(page, "Add a source").click()
    page.get_by_label("Address").fill(str(folder.path))
    submit(page, "Add")
    source = row(page, "to handbook on fresh, every hour")
    expect(source).to_contain_text("just now1 added")

    del folder["news.txt"]
    source.get_by_role("button", name="Sync now").click()
    expect(source).to_contain_text("is empty")
    assert not re.search(f"{folder.path.parent}|--", page.get_by_role("main").text_content())
    accessible(page)
    source.get_by_role("button", name="Remove").click()
    submit(page, "Remove")
    expect(page.get_by_role("heading", name="No sources yet")).to_be_visible()
    assert service.lake.sources.list() == []
