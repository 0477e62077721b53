import dataclasses

from corrie.settings import Settings
from release import reference, surface

UPDATE = "run `make reference`"


def test_nothing_that_was_released_is_gone_and_all_that_is_public_is_listed():
    promised, present = set(surface.SNAPSHOT.read_text().splitlines()), set(surface.lines())
    assert surface.broken(promised, present) == [], "programs written against a release use these"
    assert sorted(present - promised) == [], UPDATE


def test_a_call_may_need_less_than_it_did_but_not_more_or_other_arguments():
    promised = {"f() needs a, b", "f()"}
    assert surface.broken(promised, {"f() needs a", "f()"}) == []
    assert surface.broken(promised, {"f() needs nothing"}) == ["f()"]
    for present in ("f() needs a, b, c", "f() needs c", "g() needs a"):
        assert surface.broken(promised, {present, "f()"}) == ["f() needs a, b"]


def test_references_describe_the_code():
    for file, text in reference.pages().items():
        assert file.read_text() == text, UPDATE


def test_every_setting_is_documented():
    page = (reference.REFERENCE / "settings.md").read_text()
    variables = [f"`CORRIE_{field.name.upper()}`" for field in dataclasses.fields(Settings)]
    assert [variable for variable in variables if variable not in page] == []
