import io
import os
import pickle
from datetime import UTC, datetime

import pytest

from corrie import sources
from corrie.errors import CorrieError, NotFoundError, UnavailableError
from corrie.sources import File, ListOptions, Source, open_source
from corrie.training.pack.contents import SourceFile
from corrie_pipelines import sync
from corrie_pipelines.flows import fingerprints

PATHS = ["a-b.txt", "a.txt", "a/b/c.txt", "a/d.txt", "b/e.txt", "f.txt"]


class Shelf(Source):
    """All that a new source needs. It has no stamps, and can be made to break off."""

    name = "shelf://one/"

    def __init__(self, files):
        self.files, self.breaks = files, False

    def list(self, cursor=""):
        for path in sorted(path for path in self.files if path > cursor):
            yield File(path, len(self.files[path]), "", datetime.now(UTC))
            if self.breaks:
                raise UnavailableError("The shelf fell down.")

    def open(self, file):
        if file.path not in self.files:
            raise NotFoundError(f"{file.path} is not on the shelf.")
        return io.BytesIO(self.files[file.path])


@pytest.fixture
def shelf(monkeypatch):
    shelf = Shelf({"cat/1.csv": b"n\n1\n", "dog/.acl": b"user:ada", "dog/2.csv": b"n\n2\n"})
    monkeypatch.setitem(sources.SCHEMES, "shelf", lambda *_: shelf)
    return shelf


@pytest.fixture(params=["folder", "bucket", "bucket with tags"])
def source(request, folder, lake):
    storage = lake._connection.storage
    for path in PATHS:
        folder[path] = path
        storage.root.put(f"in/{path}", path.encode())
    location = folder.path if request.param == "folder" else storage.root.uri("in")
    return open_source(
        location, lake.branch()._checkout, ListOptions(readers="tags" in request.param)
    )


def test_a_listing_goes_on_after_any_cursor(source):
    files = list(source.list())
    assert sorted(file.path for file in files) == PATHS
    for at, file in enumerate(files, 1):
        assert list(source.list(file.path)) == files[at:]
        with source.open(file) as stream:
            assert stream.read() == file.path.encode()
    assert [file.path for file in source.list("b/deleted.txt")] == ["b/e.txt", "f.txt"]


def test_a_listed_file_can_be_sent_to_a_worker(source, lake):
    file = next(source.list())
    sent = SourceFile(file.size, file.stamp, source, file).portable(lake._connection.settings)
    assert pickle.loads(pickle.dumps(sent)).read() == file.path.encode()


def test_a_folder_is_read_only_when_the_listing_reaches_it(folder, monkeypatch):
    for path in PATHS:
        folder[path] = path
    read, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: read.append(path.name) or scandir(path))
    source = open_source(folder, None, ListOptions())
    assert (next(source.list()).path, read) == ("a/b/c.txt", ["source", "a", "b"])
    read.clear()
    assert (next(source.list("b/e.txt")).path, read) == ("f.txt", ["source", "b"])


def test_the_markers_of_folders_are_no_files(lake):
    storage = lake._connection.storage
    for key in ("in/", "in/a/", "in/a/b/empty.txt"):
        storage.root.minio().put_object(
            bucket_name=storage.root.bucket, object_name=key, data=io.BytesIO(), length=0
        )
    for readers in (False, True):
        source = open_source(
            storage.root.uri("in"), lake.branch()._checkout, ListOptions(readers=readers)
        )
        assert [file.path for file in source.list()] == ["a/b/empty.txt"]


def test_a_folder_that_cannot_be_read_stops_an_import_and_a_pack(lake, folder, monkeypatch):
    folder["a/1.csv"] = folder["locked/2.csv"] = "n\n1\n"
    scandir = os.scandir

    def refuse(path):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", str(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse)
    for write in (lake.branch().import_table, lake.branch().pack):
        with pytest.raises(CorrieError, match="Permission denied"):
            write("t", folder.path)
    assert [failure.path for failure in sync(lake.branch(), "docs", folder).failed] == ["locked"]


def test_a_new_source_serves_syncs_imports_packs_and_flows(lake, shelf):
    main = lake.branch()
    sync(main, "docs", shelf.name, allow=["everyone"])
    readers = {document.path: document.allow for document in main.corpus("docs").documents()}
    assert readers == {"cat/1.csv": ("everyone",), "dog/2.csv": ("user:ada",)}

    shelf.files["dog/.acl"] = b"\xe9"  # Only a sync reads it.
    main.import_table("t", shelf.name)
    main.import_table("t", f"{shelf.name}d*/*.csv", mode="append")
    assert main.sql("select n from t order by n")["n"].to_pylist() == [1, 2, 2]

    assert main.pack("pets", shelf.name).written == 2
    assert main.dataset("pets").classes == ("cat", "dog")
    before = fingerprints.source(None, shelf.name)
    shelf.files["cat/1.csv"] = b"n\n3\n"
    assert main.pack("pets", shelf.name).written == 1
    assert fingerprints.source(None, shelf.name) != before


def test_a_listing_that_breaks_off_changes_nothing(lake, shelf):
    main, shelf.breaks = lake.branch(), True
    commit = main.commit
    for write in (main.import_table, main.pack, lambda *given: sync(main, *given)):
        with pytest.raises(UnavailableError, match="fell down"):
            write("t", shelf.name)
    assert main.commit == commit
