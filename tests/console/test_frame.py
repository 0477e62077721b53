"""What every page stands on: the address, drafts, the ref, and the check of accessibility."""

import re
from datetime import UTC, datetime, timedelta

import httpx
import pyarrow as pa
import pytest
from playwright.sync_api import expect

from console.test_console import button
from console.test_sql import cells, editor, run, write
from console.test_sql import service as service


def in_place(page, script):
    """Runs a script with the page's own `place` module."""
    return page.evaluate(f"import('./console/place.js').then((place) => {script})")


def test_a_page_amends_its_address_without_a_redraw_and_back_redraws(service, visit):
    service.lake.branch("main").fork("aside")
    page = visit("jobs?ref=aside")
    drawn = page.get_by_role("heading", name="Jobs", exact=True).element_handle()
    in_place(page, "place.amend({ filter: 'a?b&c' })")
    assert in_place(page, "place.here()") == {"page": "jobs", "ref": "aside", "filter": "a?b&c"}
    assert in_place(page, "place.link({ page: 'sql' })") == "#/sql?ref=aside"
    assert drawn.is_visible()
    page.go_back()
    drawn.wait_for_element_state("hidden")
    assert page.url.endswith("#/jobs?ref=aside")


def test_the_check_of_accessibility_finds_faults_of_one_scheme_or_one_width(visit, accessible):
    accessible(page := visit("jobs"))
    page.get_by_role("heading", name="Jobs", exact=True).evaluate(
        "({ style }) => Object.assign(style, { color: '#222', width: '500px' })"
    )
    with pytest.raises(AssertionError) as faults:
        accessible(page)
    assert "dark: color-contrast" in str(faults.value)
    assert "390 px, the page is" in str(faults.value)
    assert "light:" not in str(faults.value)


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    button(page, "Sign in").click()


def test_text_outlasts_a_session_for_its_writer_and_for_nobody_else(service, visit):
    def expire():
        page.route("**/v1/sql", lambda route: route.fulfill(status=401, json={}), times=1)
        button(page, "Run").click()
        expect(page.get_by_label("Token")).to_be_visible()
        page.reload()

    page = visit("sql")
    write(page, "select 'mine'")
    expire()
    sign_in(page, service.token("reader"))
    expect(cells(page)).to_have_text(["mine"])

    write(page, "select 'mine too'")
    button(page, "Sign out").click()
    assert page.evaluate("sessionStorage.length") == 0
    sign_in(page, service.token("reader"))
    page.get_by_role("link", name="SQL").click()
    expect(editor(page)).to_have_text("select 'mine too'")

    expire()
    sign_in(page, service.token("next"))
    expect(editor(page)).to_contain_text("limit 100")
    assert "mine" not in page.url + page.evaluate("JSON.stringify(sessionStorage)")


def test_the_picker_takes_tags_commits_and_times(service, visit, accessible):
    def pick(name, time=""):
        button(page, "Go to a commit or a time").click()
        page.get_by_label("Branch, tag or commit").fill(name)
        page.get_by_label("As it was at").fill(time)
        button(page, "Go").click()

    branch = service.lake.branch("main").fork("counted")
    branch.import_table("counts", pa.table({"n": [1]}), message="First count")
    first = branch.log()[0]
    branch.tag("early")
    branch.import_table("counts", pa.table({"n": [10]}), mode="append")
    page = visit("sql?ref=counted", timezone_id="Asia/Tokyo")
    note = page.get_by_role("note")
    run(page, "select sum(n) from counts")
    expect(cells(page)).to_have_text(["11"])
    expect(note).to_have_count(0)

    pick(first.id[:7])
    expect(note).to_contain_text("This is not the latest commit. First count")
    assert datetime.fromisoformat(note.locator("time").get_attribute("datetime")) == first.time
    expect(cells(page)).to_have_text(["1"])

    pick("counted", "2001-01-01T09:00")
    expect(page.get_by_role("alert")).to_contain_text("did not exist yet at 2001-01-01T00:00:00Z")
    accessible(page)
    page.keyboard.press("Escape")
    pick("counted", f"{datetime.now(UTC) + timedelta(days=1):%Y-%m-%dT%H:%M}")
    expect(note).to_contain_text("The latest commit of counted")
    expect(cells(page)).to_have_text(["11"])

    page.get_by_label("Ref", exact=True).select_option("early")
    expect(note).to_contain_text("First count")


def test_a_deleted_or_unknown_ref_leads_back_to_main_and_says_so(service, visit):
    service.lake.branch("main").fork("doomed")
    page = visit("sql?ref=doomed")
    write(page, "select count(*) from trips")
    service.client("root", "admin").delete("/v1/refs/doomed").raise_for_status()
    button(page, "Run").click()
    expect(page.get_by_role("note")).to_contain_text("This is main, in place of doomed.")
    expect(cells(page)).to_have_text(["3"])
    page.evaluate("location.hash = '#/jobs?ref=main@noon'")
    expect(page.get_by_role("note")).to_contain_text("'noon' is not a time")
    expect(page).to_have_url(re.compile("#/jobs$"))
    expect(page.get_by_label("Ref", exact=True)).to_have_value("main")


def test_a_read_whose_reply_is_empty_is_repeated_and_a_write_is_not(visit):
    def empty(route):
        route.fulfill(content_type="application/json", body="")

    page = visit("jobs")
    page.route("**/v1/whoami", empty, times=1)
    page.route("**/v1/sql", empty, times=1)
    page.get_by_role("link", name="SQL").click()
    button(page, "Run").click()
    expect(page.get_by_role("alert")).to_contain_text("reply broke off")


def test_a_browser_that_has_a_file_is_not_sent_it_again(service):
    address = f"{service.url}/console/vendor/plot.js"
    headers = {"If-None-Match": httpx.get(address).headers["ETag"]}
    assert httpx.get(address, headers=headers).status_code == 304
    assert httpx.get(service.url, headers=headers).status_code == 200
