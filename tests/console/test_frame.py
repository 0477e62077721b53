"""What every page stands on: the address, drafts, the ref, and the check of accessibility."""

import pytest


def in_place(page, script):
    """Runs a script with the page's own `place` module."""
    return page.evaluate(f"import('./console/place.js').then((place) => {script})")


def test_a_page_amends_its_address_without_a_redraw_and_back_redraws(visit):
    page = visit("jobs?ref=bare")
    drawn = page.get_by_role("heading", name="Jobs", exact=True).element_handle()
    in_place(page, "place.amend({ filter: 'a?b&c' })")
    assert in_place(page, "place.here()") == {"page": "jobs", "ref": "bare", "filter": "a?b&c"}
    assert in_place(page, "place.link({ page: 'sql' })") == "#/sql?ref=bare"
    assert drawn.is_visible()
    page.evaluate("history.back()")
    drawn.wait_for_element_state("hidden")
    assert page.url.endswith("#/jobs?ref=bare")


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
