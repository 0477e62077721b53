"""What of a Markdown page is text, and what is title, date and metadata."""

from datetime import UTC, datetime

import pytest

from corrie_pipelines.documents.extraction import Reading, extract


def read(source):
    return extract(source.encode(), "page.md", Reading())


def texts(source):
    return [block.text for block in read(source).blocks]


@pytest.mark.parametrize(
    "matter",
    [
        '---\ntitle: "Leave: types"\ndate: 2019-03-04\ntags: [hr, pay]\nyear: 2019\n---\n',
        "\ufeff\n--- \r\n# Kept by HR\r\ntitle: >\r\n  Leave: types\r\ndate: 2019-03-04\r\n"
        "tags:\r\n  - hr\r\n  - pay\r\nyear: 2019\r\n...\r\n",
        '+++\ntitle = "Leave: types"\ndate = 2019-03-04\ntags = ["hr", "pay"]\nyear = 2019\n+++\n',
    ],
    ids=["yaml", "as people type it", "toml"],
)
def test_front_matter_is_title_date_and_metadata_but_no_text(matter):
    found = read(f"{matter}Ask first.")
    assert [block.text for block in found.blocks] == ["Ask first."]
    assert (found.title, found.date) == ("Leave: types", datetime(2019, 3, 4, tzinfo=UTC))
    assert (found.metadata["tags"], found.metadata["year"]) == (["hr", "pay"], 2019)
    assert found.warnings == ()


def test_a_title_loses_its_emphasis_and_keeps_a_tag_that_it_names():
    found = read("---\ntitle: Close <b> <em>before</em> you go\n---\nAsk first.")
    assert found.title == "Close <b> before you go"


def test_a_value_is_typed_only_where_that_loses_nothing():
    matter = 'v: 3.10\nland: NO\ncode: 007\nid: "12"\nrate: 1.5\ndraft: True\nby:\n  team: hr'
    assert read(f"---\n{matter}\n---\nText.").metadata == {
        "v": "3.10",
        "land": "NO",
        "code": "007",
        "id": "12",
        "rate": 1.5,
        "draft": True,
        "by.team": "hr",
    }


def test_front_matter_that_is_no_yaml_stays_text_with_a_warning():
    found = read("---\nowner: hr\ntitle: Leave: types\n---\nAsk first.")
    assert "line 3" in found.warnings[0]
    assert "Leave: types" in " ".join(block.text for block in found.blocks)


def test_a_rule_at_the_top_is_not_front_matter():
    assert texts("---\nAsk first.\n\n---\nThen go.") == ["Ask first.", "Then go."]


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ('See [leave]({% page "/leave" %}).', "See leave."),
        ('See [leave]({{< ref "leave.md" >}}).', "See leave."),
        ("See [leave][1].\n\n[1]: https://example.test/leave", "See leave."),
        ('Ask in {% channel "travel" %} first.', "Ask in travel first."),
        ('{% alert %}\n  Ask first.\n{% endalert %}\n{% include "a.html" %}', "Ask first."),
        ("{{% note %}}Ask first.{{% /note %}}{{ page.footer }}\n{: .wide}", "Ask first."),
        ("{% comment %}Old.{% endcomment %}\n[[toc]]\n::: tip\nAsk first.\n:::", "Ask first."),
        ('<Callout type="info">Ask <abbr title="x">HR</abbr>.</Callout>', "Ask HR."),
        ('<div>\n\n    <button class="a">Ask first.</button>\n\n</div>', "Ask first."),
        ("Write `{{ name }}` or <your name>.", "Write {{ name }} or <your name>."),
        ("```\n{% if a %}<b>\n```", "{% if a %}<b>"),
        ("    <b>code</b>", "<b>code</b>"),
        ("[a]: Smith", "[a]: Smith"),
    ],
)
def test_template_tags_and_html_go_unless_they_are_the_content(source, shown):
    assert texts(source) == [shown]


def test_lists_keep_their_numbers_and_their_nesting():
    source = "3. Pack:\n   - a tent\n\n   Then check it.\n4. Go"
    assert texts(source) == ["3. Pack:", "  - a tent", "  Then check it.", "4. Go"]
