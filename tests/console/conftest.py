"""A browser on the real service, with a lake that holds a little of everything."""

import os
import re
import shutil

import pyarrow as pa
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

import corrie_pipelines
from support import lacking
from support.service import serving

PATIENCE_MS = 120_000
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 800}
_BREACH = re.compile("Content.Security.Policy").search
HANDBOOK = {
    "people/leave.md": "# Leave 🌴\n\n## Parental leave\n\nAsk 👪 your team lead first. Parental "
    "leave is 18 weeks at full pay. It can be taken in three blocks.\n",
    "finance/budget.md": "# Budget\n\nThe marketing budget is 420,000 euros.\n",
}


@pytest.fixture(scope="package")
def browser():
    """One for all these tests, and no longer: while it lives, no test can call `asyncio.run`."""
    launch = {"chromium": _chromium, "firefox": _firefox}
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield launch[os.environ.get("CORRIE_TEST_BROWSER") or "chromium"](playwright)


def _on_path(*names):
    return next(filter(None, map(shutil.which, names)), None) or lacking(
        f"{names[0]} is not on PATH"
    )


def _chromium(playwright):
    offline = [
        "--disable-background-networking",
        "--disable-component-update",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    program = _on_path("chromium", "chromium-browser", "google-chrome")
    return playwright.chromium.launch(executable_path=program, args=offline)


def _firefox(playwright):
    """A stock Firefox, over WebDriver BiDi."""
    offline = {
        "network.dns.disabled": True,
        "network.trr.mode": 5,
        "network.proxy.type": 0,
        "network.captive-portal-service.enabled": False,
        "network.connectivity-service.enabled": False,
        "dom.push.connection.enabled": False,
        "services.settings.server": "data:,#remote-settings-dummy/v1",
    }
    return playwright.firefox.launch(
        channel="moz-firefox",
        executable_path=_on_path("firefox", "firefox-esr"),
        firefox_user_prefs=offline,
        env=os.environ | {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"},
    )


@pytest.fixture
def sees_requests(browser):
    if browser.browser_type.name == "firefox":
        pytest.skip("Firefox's driver gives neither a request's body nor the end of a held one")


@pytest.fixture(scope="module")
def service(new_lake, tmp_path_factory):
    folder = tmp_path_factory.mktemp("handbook")
    for path, text in HANDBOOK.items():
        (folder / path).parent.mkdir()
        (folder / path).write_text(text)
    with new_lake() as lake:
        main = lake.branch("main")
        main.tag("bare")
        trips = {"id": [1, 2, 2**53 + 1], "zone": ["<b>N</b>", "=1+1", None], "fare": [5, -10, 20]}
        main.import_table("trips", pa.table(trips))
        corrie_pipelines.sync(main, "handbook", folder, allow=["everyone"], approve=True)
        main.corpus("handbook").allow("finance/*", ["group:finance"])
        with serving(lake) as service:
            yield service


@pytest.fixture
def new_page(browser):
    """Pages on which a script's error, or a breach of the content policy, fails the test."""
    contexts, faults = [], []

    def create(**options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda m: _BREACH(m.text) and faults.append(m.text))
        return page

    yield create
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def visit(service, new_page):
    """`visit("sql", "admin")` signs in, by keyboard, on that page."""

    def visit(place, role="reader", **options):
        page = new_page(**options)
        page.goto(f"{service.url}/#/{place}")
        expect(page.get_by_label("Token")).to_be_focused()
        page.keyboard.insert_text(service.token(role, role))
        page.keyboard.press("Enter")
        expect(page.get_by_role("navigation", name="Pages")).to_be_visible()
        return page

    return visit


@pytest.fixture
def accessible():
    """`accessible(page)` checks what the page shows now, on a desktop and on a phone.

    It must pass axe in the light and in the dark, and must not scroll sideways.
    """

    def check(page):
        expect(page.locator(".waiting")).to_have_count(0)
        # The driver's own scripts are exempt from the page's policy, which stays as it is.
        if not page.evaluate("'axe' in window"):
            page.evaluate(Axe().axe_script)
        size, faults = page.viewport_size, []
        for viewport in (DESKTOP, PHONE):
            page.set_viewport_size(viewport)
            found = page.evaluate(_AUDIT)
            faults += [f"{viewport['width']} px, {fault}" for fault in found]
        page.set_viewport_size(size)
        assert not faults, "\n".join(faults)

    return check


# Every colour is a `light-dark()`, so the scheme changes nothing but contrast.
_AUDIT = """async () => {
  const [root, faults] = [document.documentElement, []];
  for (const [scheme, runOnly] of [["light"], ["dark", ["color-contrast", "link-in-text-block"]]]) {
    root.style.colorScheme = scheme;
    await new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)));
    const { violations } = await axe.run({ runOnly, preload: false, resultTypes: ["violations"] });
    for (const { id, nodes } of violations) {
      for (const n of nodes) faults.push(`${scheme}: ${id}, ${n.target}: ${n.failureSummary}`);
    }
  }
  root.style.colorScheme = "";
  if (root.scrollWidth > root.clientWidth) faults.push(`the page is ${root.scrollWidth} px wide`);
  return faults;
}"""
