import httpx
from playwright.sync_api import expect


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_only_admins_are_offered_the_page(visit):
    page = visit("access", "writer")
    expect(page.get_by_role("heading", name="This page is for admins")).to_be_visible()
    expect(page.get_by_role("link", name="Access")).to_have_count(0)


def test_a_token_is_issued_shown_once_and_revoked(service, visit, accessible):
    page = visit("access?subject=bo", "admin")
    dialog = page.get_by_role("dialog")
    button(page, "New token").click()
    dialog.get_by_label("Name").fill("user:bo")
    dialog.get_by_label("Role").select_option("writer")
    dialog.get_by_label("Groups").fill("hr\nCN=Pay,OU=Groups")
    button(dialog, "Issue").click()
    expect(dialog.get_by_label("Secret")).to_be_focused()
    secret = dialog.get_by_label("Secret").input_value()

    def whoami():
        return httpx.get(f"{service.url}/v1/whoami", headers={"Authorization": f"Bearer {secret}"})

    assert whoami().json() == {
        "subject": "bo",
        "role": "writer",
        "groups": ["CN=Pay,OU=Groups", "hr"],
    }
    page.keyboard.press("Escape")
    row = page.get_by_role("row").filter(has_text="writer")
    expect(row).to_contain_text("CN=Pay,OU=Groups")
    assert secret not in page.content()
    accessible(page)
    row.get_by_role("button", name="Revoke").click()
    button(dialog, "Revoke").click()
    expect(page.get_by_role("heading", name="No such token")).to_be_visible()
    assert whoami().status_code == 401
    page.get_by_label("Revoked and expired too").check()
    expect(row).to_contain_text("revoked")
    expect(row.get_by_role("button")).to_have_count(0)


def test_a_grant_changes_what_a_person_is_shown_to_read(service, visit, accessible):
    service.token("cy")
    page = visit("access?view=grants", "admin")
    dialog, table = page.get_by_role("dialog"), page.get_by_role("table")
    button(page, "New grant").click()
    name = dialog.get_by_role("combobox", name="Name")
    name.press_sequentially("trisp")
    who = dialog.get_by_label("Who")
    who.fill("group:Finance")
    expect(dialog).to_contain_text("No table or view at main has this name")
    name.fill("trips")
    expect(dialog).to_contain_text("Not a known name: group:Finance")
    who.fill("group:finance")
    name.focus()
    expect(dialog.locator(".warning")).to_have_count(0)
    page.keyboard.press("Enter")
    expect(button(page, "Revoke group:finance on trips")).to_be_visible()
    accessible(page)

    page.get_by_role("link", name="People").click()
    page.get_by_label("What can this person read?").fill("user:cy")
    page.keyboard.press("Enter")
    expect(table).to_contain_text("read 1 document")
    expect(table).not_to_contain_text("trips")
    page.get_by_text("Try another role").click()
    page.get_by_label("Groups").fill("finance")
    button(page, "Try").click()
    expect(table).to_contain_text("trips")
    expect(page.get_by_text("No valid token gives them these rights")).to_be_visible()
    page.get_by_role("link", name="read 2 documents").click()
    expect(table).to_contain_text("finance/budget.md")
    accessible(page)

    page.get_by_role("link", name="Grants").click()
    button(page, "Revoke group:finance on trips").click()
    button(dialog, "Revoke").click()
    expect(table).to_contain_text("admins only")
    button(page, "Reopen trips").click()
    button(dialog, "Reopen").click()
    expect(page.get_by_role("heading", name="No grants")).to_be_visible()


def test_the_audit_log_is_paged_filtered_and_names_documents(service, visit, accessible):
    for number in range(52):
        service.lake._connection.record("search", {"query": f"<i>{number}</i>"})
    service.client("di").get("/v1/corpora/handbook/text/people/leave.md")
    page = visit("access?view=audit&action=search", "admin")
    rows = page.locator("tbody").get_by_role("row")
    expect(rows).to_have_count(50)
    page.get_by_role("link", name="Next page").click()
    expect(rows.last).to_contain_text("<i>0</i>")
    expect(rows).to_have_count(2)
    page.reload()
    expect(rows).to_have_count(2)
    expect(page.get_by_role("link", name="Next page")).to_have_count(0)
    page.get_by_label("What").select_option("Anything")
    page.get_by_label("Who").fill("di")
    page.reload()
    expect(rows).to_contain_text(["people/leave.md"])
    expect(rows).to_have_count(1)
    accessible(page)
    page.get_by_label("Since").fill("2999-01-01")
    expect(page.get_by_role("heading", name="No such events")).to_be_visible()
