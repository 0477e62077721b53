"""What a reviewer is shown is what gets merged, approved or rejected."""

from playwright.sync_api import expect

from console.test_console import button, submit

DIRECTORY_GROUP = "group:CN=Finance,OU=Groups"


def put(service, ref, path, text, role="admin", **query):
    address = f"/v1/corpora/handbook/documents/{path}"
    service.client(role, role).put(
        address, params={"ref": ref, "wait": 120, **query}, content=text
    ).raise_for_status()


def choose_files(page, *names):
    button(page, "Upload").click()
    files = [{"name": n, "mimeType": "text/plain", "buffer": f"About {n}.".encode()} for n in names]
    page.get_by_label("Files").set_input_files(files)


def test_a_pending_version_shows_whom_it_lets_in_and_can_be_rejected(service, visit):
    branch = service.lake.branch("main").fork("review")
    corpus, path = branch.corpus("handbook"), "pay.txt"
    put(service, "review", path, "Ada earns 90.", allow=["group:hr", "user:bo"], approve=True)
    put(service, "review", path, "Pay is fair.", allow="everyone")
    branch.tag("under-review")
    page = visit("documents?ref=under-review", "admin")
    expect(button(page, f"Approve {path}")).to_be_visible()
    expect(button(page, f"Reject {path}")).to_have_count(0)

    page.get_by_label("Ref").select_option("review")
    expect(button(page, f"Reject {path}")).to_be_visible()
    readers = page.get_by_role("row").filter(has_text=path).locator(".readers")
    expect(readers).to_have_text("Nowgroup:hruser:boOnce approvedeveryone")
    button(page, f"Readers of {path}").click()
    expect(page.get_by_role("dialog")).to_contain_text("New readers do not get that one")
    page.get_by_role("textbox", name="Readers").fill("group:hr, group:sales")
    submit(page, "Save")
    expect(readers).to_have_text("Nowgroup:hrOnce approvedgroup:hrgroup:sales")

    put(service, "review", path, "Pay is secret.")
    button(page, f"Reject {path}").click()
    submit(page, "Reject")
    expect(page.get_by_role("alert")).to_contain_text("Review it again")
    page.reload()
    button(page, f"Reject {path}").click()
    submit(page, "Reject")
    expect(page.get_by_role("row").filter(has_text=path).locator(".badge")).to_have_text("approved")
    assert corpus.text(path) == "Ada earns 90."


def test_group_names_with_commas_can_be_typed_and_survive_an_edit(service, visit):
    corpus = service.lake.branch("main").fork("commas").corpus("handbook")
    page = visit("documents?ref=commas", "admin")
    field = page.get_by_role("textbox", name="Readers")
    choose_files(page, "dn.txt")
    field.fill(f"{DIRECTORY_GROUP},user:bo; group:Domain Users user:cy")
    submit(page, "Upload")
    expect(button(page, "dn.txt")).to_be_visible()
    typed = (DIRECTORY_GROUP, "group:Domain Users", "user:bo", "user:cy")
    assert corpus.document("dn.txt").allow == typed

    stored = (DIRECTORY_GROUP, r"group:CN=Li\, Bo,OU=x", "group:Sales, EMEA", "group:a;b")
    corpus.allow("dn.txt", stored)
    page.reload()
    button(page, "Readers of dn.txt").click()
    shown = field.input_value()
    field.fill(f"{shown}, group:finance, hr")
    submit(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("'hr' is not a principal")
    field.fill(f"{shown}, everyone")
    submit(page, "Save")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert corpus.document("dn.txt").allow == ("everyone", *stored)


def test_a_writer_who_uploads_for_others_is_not_shown_another_corpus(service, visit):
    branch = service.lake.branch("main").fork("others")
    page = visit("documents?ref=others", "writer")
    choose_files(page, "case.txt")
    page.get_by_role("textbox", name="Corpus").fill("legal")
    page.get_by_role("textbox", name="Readers").fill("group:legal")
    submit(page, "Upload")
    expect(page.get_by_role("heading", name="No documents in legal that you may")).to_be_visible()
    assert branch.corpus("legal").document("case.txt").allow == ("group:legal",)
    button(page, "Upload").click()
    expect(page.get_by_role("textbox", name="Corpus")).to_have_value("legal")
    page.keyboard.press("Escape")
    page.get_by_role("combobox", name="Corpus").select_option("handbook")
    expect(button(page, "people/leave.md")).to_be_visible()
