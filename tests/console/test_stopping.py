"""Cancel and sign-out, with requests held on their way to the server or back."""

import pytest
from playwright.sync_api import expect

from console.test_branches import offer_merge
from console.test_console import button, submit
from console.test_documents import choose_files

WAYS_OUT = {
    "cancel": lambda page: submit(page, "Cancel"),
    "close": lambda page: submit(page, "Close"),
    "escape": lambda page: page.keyboard.press("Escape"),
}


def hold(page, pattern, act):
    """The first request for `pattern` after `act()`, before it leaves the browser."""
    held = []
    page.route(pattern, lambda route: route.fallback() if held else held.append(route))
    act()
    while not held:
        page.wait_for_timeout(20)
    return held[0]


def requests_of(page):
    sent = []
    page.on("request", lambda request: sent.append(request))
    return sent


def sign_in(service, page):
    page.get_by_label("Token").fill(service.token("next", "writer"))
    button(page, "Sign in").click()
    expect(page.locator(".caller")).to_contain_text("next")


@pytest.mark.parametrize("way", WAYS_OUT)
@pytest.mark.usefixtures("sees_requests")
def test_leaving_the_dialog_stops_an_upload_and_says_what_landed(service, visit, way):
    corpus = service.lake.branch("main").fork(way).corpus("handbook")
    page = visit(f"documents?ref={way}", "admin")
    choose_files(page, "1.txt", "2.txt", "3.txt")
    hold(page, "**/documents/2.txt?*", lambda: submit(page, "Upload"))
    with page.expect_event("requestfailed", lambda request: "2.txt" in request.url):
        WAYS_OUT[way](page)
    expect(page.locator(".toast").last).to_have_text(
        "Upload stopped. Already added: 1.txt. "
        "Cut off, unless it shows under Jobs: 2.txt. Not sent: 3.txt."
    )
    expect(button(page, "1.txt")).to_be_visible()
    assert [document.path for document in corpus.documents("*.txt")] == ["1.txt"]


def test_a_file_that_the_server_had_is_reported_when_it_lands(service, visit):
    corpus = service.lake.branch("main").fork("arrived").corpus("handbook")
    page = visit("documents?ref=arrived", "admin")
    choose_files(page, "1.txt", "2.txt")
    poll = hold(page, "**/v1/jobs/*", lambda: submit(page, "Upload"))
    submit(page, "Cancel")
    page.get_by_role("link", name="SQL").click()
    page.get_by_label("Query").focus()
    poll.continue_()
    expect(page.locator(".toast").last).to_contain_text("Already added: 1.txt. Not sent: 2.txt.")
    assert page.url.endswith("#/sql?ref=arrived")
    assert [document.path for document in corpus.documents("*.txt")] == ["1.txt"]


@pytest.mark.parametrize("lands", ["before", "after", "never"])
@pytest.mark.usefixtures("sees_requests")
def test_a_cancelled_merge_is_dropped_or_else_reported(service, visit, lands):
    page, _, target = offer_merge(service, visit, f"lands-{lands}")
    button(page, f"Merge into {target.name}").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    sent = hold(page, "**/merge", lambda: submit(page, "Merge")).request

    def arrive():
        service.client("writer", "writer").post(sent.url, json=sent.post_data_json)

    if lands == "before":
        arrive()
    with page.expect_event("requestfailed", lambda request: request == sent):
        submit(page, "Cancel")
    if lands != "before":
        expect(page.locator(".toast")).to_contain_text("unchanged so far")
    if lands == "after":
        arrive()
    if lands != "never":
        expect(page.locator(".toast").last).to_contain_text(f"as {target.commit[:12]}")
    assert (target.log(1)[0].message.startswith("Merge")) == (lands != "never")


@pytest.mark.parametrize("pattern", ["**/documents/1.txt?*", "**/v1/jobs/*"])
@pytest.mark.usefixtures("sees_requests")
def test_the_rest_of_an_upload_is_not_sent_as_the_next_user(service, visit, pattern):
    branch = service.lake.branch("main").fork(f"handover-{len(pattern)}")
    page = visit(f"documents?ref={branch.name}&corpus=handbook", "admin")
    choose_files(page, "1.txt", "2.txt")
    held = hold(page, pattern, lambda: submit(page, "Upload"))
    sent = requests_of(page)
    # Under the dialog, as when the token expires.
    with page.expect_event("requestfailed", lambda request: request == held.request):
        page.locator(".caller button").dispatch_event("click")
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.locator(".toast, dialog[open]").count() == 0
    assert "handbook" not in page.url
    sign_in(service, page)
    expect(page.get_by_label("Question")).to_be_visible()
    assert page.locator(".toast").count() == 0
    assert [r.url for r in sent if ".txt" in r.url or "/v1/jobs/" in r.url] == []


def test_no_toast_or_timer_outlasts_a_sign_out(service, visit):
    page, _, target = offer_merge(service, visit, "secret")
    page.clock.install()
    button(page, f"Merge into {target.name}").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    hold(page, "**/merge", lambda: submit(page, "Merge"))
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
    submit(page, "Cancel")
    expect(page.locator(".toast")).to_contain_text("secret")
    button(page, "Sign out").click()
    assert "secret" not in page.content()
    sent = requests_of(page)
    sign_in(service, page)
    page.clock.run_for(5000)
    page.get_by_role("link", name="Jobs").click()
    expect(page.get_by_role("heading", name="Jobs", exact=True)).to_be_visible()
    assert [request.url for request in sent if "secret" in request.url] == []
