from hypothesis import given
from hypothesis import strategies as st

from corrie.host import spill
from corrie.host.spill import SpillDict

KEYS = st.text(st.sampled_from("ab\0é\ud800\uffff😀"), max_size=2)


@given(st.lists(st.tuples(KEYS, st.none() | st.integers())))
def test_it_holds_what_a_dict_holds_in_order_of_key(edits):
    found, model = SpillDict(), {}
    for key, value in edits:
        if value is None:
            assert found.pop(key, "absent") == model.pop(key, "absent")
        else:
            found[key] = model[key] = value

    assert list(found.items()) == sorted(model.items())
    assert (len(found), bool(found), list(found)) == (len(model), bool(model), sorted(model))


def test_it_may_change_while_it_is_iterated():
    count = 3 * spill._PAGE
    found = SpillDict((f"{number:04}", number) for number in range(count))
    for key, number in found.items():
        found[key] = -number
    assert list(found.values()) == [-number for number in range(count)]
