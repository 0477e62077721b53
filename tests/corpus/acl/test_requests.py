"""A source whose rules writers can edit narrows readers at once, and widens them by approval."""

from corrie.access.principal import Principal
from support.corpus import corpus, found, write

FINANCE, ALL = ("group:finance",), ("everyone",)
EVE, FAY = Principal("eve"), Principal("fay", groups=("finance",))
HAL = Principal("hal", groups=("hr",))


def land(lake, text, readers, path="a.txt", **options):
    return write(lake, {path: text}, readers=readers, trusted=False, **options)


def seen(lake, *callers, ref="main"):
    return [[text for _, text in found(lake, ref, caller)] for caller in callers]


def test_added_readers_wait_while_removed_ones_go_at_once(lake):
    land(lake, "Pool.", FINANCE)
    written = land(lake, "Pool.", ("group:hr",))
    assert (written.pending, "docs approve" in written.warnings[0]) == (1, True)
    assert seen(lake, FAY, HAL) == [[], []]
    shown = corpus(lake).document("a.txt")
    assert (shown.status, shown.allow, shown.serving_allow) == ("pending", ("group:hr",), ())

    corpus(lake).approve("a.txt")
    assert seen(lake, FAY, HAL) == [[], ["Pool."]]
    assert land(lake, "Pool.", ("group:hr",)).pending == corpus(lake).info().pending == 0


def test_approved_readers_get_the_version_that_was_reviewed_and_none_before(lake):
    old = land(lake, "Secret.", FINANCE).commit
    land(lake, "Redacted.", ALL)
    assert seen(lake, EVE, FAY) == [[], ["Redacted."]]
    assert corpus(lake, caller=FAY).document("a.txt").status == "approved"
    corpus(lake).approve("a.txt")
    assert (seen(lake, EVE), seen(lake, EVE, ref=old)) == ([["Redacted."]], [[]])


def test_request_ends_when_it_is_withdrawn_or_rejected(lake):
    land(lake, "Pool.", FINANCE)
    for end in (lambda: land(lake, "Pool.", FINANCE), lambda: corpus(lake).reject("a.txt")):
        land(lake, "Pool.", ALL)
        end()
        corpus(lake).approve("*")
        assert seen(lake, EVE, FAY) == [[], ["Pool."]]


def test_a_document_that_returns_or_is_on_another_branch_is_no_wider(lake):
    lake.create_branch("early")
    land(lake, "Pool.", FINANCE)
    land(lake, "Pool.", ALL, ref="early")
    corpus(lake).remove("a.txt")
    land(lake, "Pool.", ALL)
    assert seen(lake, EVE) == seen(lake, EVE, ref="early") == [[]]


def test_a_rule_approves_new_content_but_no_first_readers(lake):
    land(lake, "Old.", ALL)
    corpus(lake).auto_approve(["*"])
    land(lake, "New.", ALL, approve=False)
    for text in ("Copied.", "Copied and edited."):
        assert land(lake, text, ALL, "b.txt", approve=False).pending == 1
    assert seen(lake, EVE) == [["New."]]
