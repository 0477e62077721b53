"""Opens Delta Lake tables, with the `deltalake` library, which is only ever given a local path."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from corrie import sources
from corrie.errors import InvalidInputError, require

LOG = "_delta_log"


def open_table(folder: Path, name: str) -> Any:
    """The latest version of the table in a folder."""
    deltalake = require("deltalake", "delta")
    try:
        return deltalake.DeltaTable(folder.resolve())
    except Exception as error:  # It has no common class of error.
        cause = str(error).partition("\n")[0].rstrip(". ")
        raise InvalidInputError(f"{name} cannot be read as a Delta table: {cause}.") from error


def download(source: sources.Source, files: Mapping[str, sources.File], scratch: Path) -> Path:
    """A local copy of a remote table's log, its deletion vectors and its live data files."""
    folder = Path(mkdtemp(dir=scratch)).resolve()

    def copy(names: Iterable[str]) -> None:
        for name in names:
            if (path := (folder / name).resolve()).is_relative_to(folder):
                path.parent.mkdir(parents=True, exist_ok=True)
                source.local_path(files[name], scratch).replace(path)

    copy(name for name in files if name.startswith(f"{LOG}/") or "deletion_vector_" in name)
    live = {Path(uri).name for uri in open_table(folder, source.name).file_uris()}
    copy(name for name in files if Path(name).name in live)
    return folder
