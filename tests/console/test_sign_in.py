"""The browser's sign-in through Glewlwyd, a real OpenID Connect provider."""

from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from access.test_oidc import provider as provider
from support.service import serving

SECRET = "made-up~for.this_test"


@pytest.fixture
def secret():
    """The client's secret as Corrie has it."""
    return ""


@pytest.fixture
def service(lake, provider, secret):
    oidc = {
        "oidc_client_secret": secret,
        "oidc_issuer": provider.issuer,
        "oidc_audience": "console",
        "oidc_subject_claim": "login",
    }
    with serving(lake, **oidc) as service:
        yield service


def sign_in(service, provider, page, secret=""):
    plugin = provider.with_new_key()
    plugin["parameters"] |= {
        "auth-type-code-enabled": True,
        "pkce-allowed": True,
        "pkce-required": True,
    }
    provider.send("PUT", "mod/plugin/oidc", **plugin)
    provider.send("PUT", "mod/plugin/oidc/reset")
    client = {"authorization_type": ["code"], "redirect_uri": [f"{service.url}/"], "enabled": True}
    if secret:
        client |= {"password": secret, "token_endpoint_auth_method": ["client_secret_basic"]}
    provider.http.delete("client/console")
    provider.send("POST", "client/", client_id="console", confidential=bool(secret), **client)

    page.goto(f"{service.url}/#/jobs")
    with page.expect_request("**/login.html*") as login:
        page.get_by_role("button", name="company account").click()
    page.wait_for_url(lambda url: not url.startswith(service.url))
    # What the provider's own login page does, which its package does not include.
    api = provider.http.base_url
    assert page.request.post(
        f"{api}auth/", data={"username": "ada", "password": provider.password}
    ).ok
    assert page.request.put(f"{api}auth/grant/console", data={"scope": "openid"}).ok
    [callback] = parse_qs(urlsplit(login.value.url).query)["callback_url"]
    page.goto(f"{callback}&g_continue")


def test_a_person_signs_in_at_the_provider_and_returns_to_the_same_page(
    service, provider, new_page
):
    sign_in(service, provider, page := new_page())
    expect(page.get_by_role("heading", name="Jobs", exact=True)).to_be_visible()
    expect(page.locator(".caller")).to_contain_text("adareader · engineers · finance")
    assert page.url == f"{service.url}/#/jobs"


@pytest.mark.parametrize("secret", [SECRET])
@pytest.mark.usefixtures("sees_requests")
def test_a_client_with_a_secret_signs_in_and_the_browser_never_sees_it(service, provider, new_page):
    def record(route):
        reply = route.fetch(max_redirects=0)
        seen.append(f"{reply.headers} {reply.text()}")
        route.fulfill(response=reply)

    page, seen = new_page(), []
    page.route("**/console/provider", record)
    sign_in(service, provider, page, SECRET)
    expect(page.locator(".caller")).to_contain_text("ada")
    assert '"token"' in seen[-1]
    assert SECRET not in "".join(seen)


@pytest.mark.parametrize("secret", ["an-old-secret"])
def test_the_providers_reason_for_a_refusal_is_logged(service, provider, new_page, caplog):
    sign_in(service, provider, page := new_page(), SECRET)
    expect(page.get_by_role("alert")).to_contain_text("reason is in the service's log")
    assert "unauthorized_client" in caplog.text
    assert "an-old-secret" not in caplog.text


@pytest.mark.usefixtures("sees_requests")
def test_a_token_with_another_nonce_is_refused(service, provider, new_page):
    def swap(route):
        route.continue_(post_data=route.request.post_data and route.request.post_data_json | other)

    page, other = new_page(), {"nonce": "another"}
    page.route("**/console/provider", swap)
    sign_in(service, provider, page)
    expect(page.get_by_role("alert")).to_contain_text("another sign-in")


def test_a_code_that_this_tab_did_not_ask_for_is_refused(service, new_page):
    page = new_page()
    page.goto(f"{service.url}/?code=1&state=2")
    expect(page.get_by_role("alert")).to_contain_text("did not start here")
