"""Random tests: short and repeatable in CI, and N times as long with CORRIE_TEST_EFFORT=N."""

import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.internal.conjecture import providers

EFFORT = int(os.environ.get("CORRIE_TEST_EFFORT", "1"))


def make_repeatable():
    """Hypothesis also draws the literals of whatever modules earlier tests happened to import."""
    if EFFORT == 1:
        assert providers._get_local_constants
        providers._get_local_constants = lambda: providers._local_constants


def cases(count):
    """Hypothesis's settings for a test. A longer run also tries other cases each time."""
    return settings(
        max_examples=count * EFFORT,
        derandomize=EFFORT == 1,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


def soup(*tokens, most=20):
    """Text made of these tokens, in any order."""
    return st.lists(st.sampled_from(tokens), max_size=most).map("".join)


@st.composite
def damaged(draw, content):
    """The bytes, with a few stretches replaced, taken out or put in."""
    content = bytearray(content)
    noise = st.binary(max_size=3) | st.sampled_from([b"\xff" * 9, b"\xff\xff\xff\x7f", b"\0" * 4])
    for _ in range(draw(st.integers(1, 3))):
        at, new = draw(st.integers(0, len(content))), draw(noise)
        content[at : at + draw(st.sampled_from([len(new), len(new), 0, 1, 9999]))] = new
    return bytes(content)
