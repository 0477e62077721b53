import httpx
from playwright.sync_api import expect

HOSTILE = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script>"


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def submit(page, verb):
    button(page.get_by_role("dialog"), verb).click()


def downloaded(page, name):
    with page.expect_download() as download:
        button(page, name).first.click()
    return download.value


def test_the_page_allows_nothing_inline_or_foreign_and_serves_only_its_files(service):
    policy = httpx.get(service.url).headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert httpx.get(f"{service.url}/console/%2e%2e/__init__.py").status_code == 404


def test_a_wrong_token_is_explained_and_signing_out_forgets_the_right_one(service, visit):
    page = visit("jobs")
    button(page, "Sign out").click()
    page.reload()
    expect(page.get_by_role("main")).not_to_contain_text("corrie token")
    page.get_by_label("Token").fill("wrong")
    button(page, "Sign in").click()
    expect(page.get_by_role("alert")).to_contain_text("token")
    assert page.evaluate("sessionStorage.length") == 0


def test_pages_have_empty_loading_and_error_states(visit):
    page = visit("ask?ref=bare")
    expect(page.get_by_role("heading", name="No documents that you may read")).to_be_visible()
    assert page.get_by_role("link", name="Jobs").count() == 0
    page = visit("branches", "writer")
    held = []
    page.route("**/v1/jobs?*", lambda route: held.append(route), times=1)
    page.get_by_role("link", name="Jobs").click()
    expect(page.get_by_text("Loading…")).to_be_visible()
    while not held:
        page.wait_for_timeout(20)
    held[0].abort()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    button(page, "Try again").click()
    expect(page.get_by_role("heading", name="No jobs yet")).to_be_visible()


def test_every_page_is_reached_by_keyboard_and_fits_a_narrow_screen(visit):
    page = visit("jobs", "admin", viewport={"width": 340, "height": 700})
    for title in ("Branches", "SQL", "Documents", "Ask"):
        link = page.get_by_role("link", name=title, exact=True)
        for _ in range(10):
            page.keyboard.press("Shift+Tab")
            if link.evaluate("link => link === document.activeElement"):
                break
        expect(link).to_be_focused()
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name=title, exact=True)).to_be_visible()
        expect(page.locator(".waiting")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 340
