import pytest

from corrie.files.records import PART_BYTES


@pytest.fixture(scope="session")
def large():
    """Two parts and a little, all different."""
    return b"".join(bytes([n]) * 2**20 for n in range(2 * PART_BYTES // 2**20)) + b"the end"


@pytest.fixture
def stored(lake):
    """`stored("parts")`: the objects of that sort in all sets of files, by key."""

    def objects(sort=""):
        found = lake._connection.storage.root.list("files/")
        return {each.key: each for each in found if each.key.split("/")[2].startswith(sort)}

    return objects
