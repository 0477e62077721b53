"""The storage writer and reader of `torch.distributed.checkpoint`.

Each rank uploads its items, one `torch.save` after another, as the file `rank-N`. When all have
succeeded, the coordinator adds `index.json`, which says what lies where, and publishes the folder.
PyTorch's own metadata is a pickle, so it is not stored: loading runs no code.
"""

import io
import json
import os
import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import torch
from torch.distributed import checkpoint as dcp
from torch.distributed.checkpoint._nested_dict import unflatten_state_dict
from torch.distributed.checkpoint.metadata import MetadataIndex, TensorProperties
from torch.distributed.checkpoint.planner import LoadItemType
from torch.distributed.checkpoint.storage import WriteResult
from torch.futures import Future

from corrie.connections.selections import Selection, found_in
from corrie.errors import ConflictError, InvalidInputError
from corrie.training.checkpoints import uploads
from corrie.training.checkpoints.folder import SHARDED, RunFolder, Saved
from corrie.training.checkpoints.snapshot import load_safely

T = TypeVar("T")


class _Place(NamedTuple):
    """Where an item lies."""

    rank: int
    start: int
    end: int


@dataclass(frozen=True)
class _Upload:
    """What a rank tells the coordinator."""

    parts: list[tuple[str, str]]
    places: dict[MetadataIndex, _Place]
    read: set[Selection]


class _InRun:
    """A checkpoint is named by its run and step, and not by a path."""

    def reset(self, checkpoint_id: str | os.PathLike[str] | None = None) -> None:
        if checkpoint_id is not None:
            raise InvalidInputError("Leave out checkpoint_id: the step names a checkpoint.")

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: str | os.PathLike[str]) -> bool:
        return False


class ShardWriter(_InRun, dcp.StorageWriter):
    """Saves one step. Get it from `Checkpoints.writer`."""

    def __init__(self, folder: RunFolder, step: int) -> None:
        self._folder, self._step = folder, step

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        if not kwargs.get("use_collectives", True):
            raise InvalidInputError(
                "Leave use_collectives on: a checkpoint exists only once every rank has saved."
            )

    def prepare_local_plan(self, plan: dcp.SavePlan) -> dcp.SavePlan:
        return plan

    def prepare_global_plan(self, plans: list[dcp.SavePlan]) -> list[dcp.SavePlan]:
        # Only the folder's name travels. Each rank asks for keys with its own rights.
        self._store = self._folder.begin()
        return [replace(plan, storage_data=(self._store.prefix, n)) for n, plan in enumerate(plans)]

    def write_data(self, plan: dcp.SavePlan, planner: dcp.SavePlanner) -> Future[list[WriteResult]]:
        prefix, rank = plan.storage_data
        file, places = uploads.PartWriter(f"rank-{rank}"), {}
        with self._folder.failing(self._step), file:
            file.store = self._folder.connection.storage.joined(prefix)
            for item in plan.items:
                start = file.size
                _write(item.index.fqn, planner.resolve_data(item), file)
                places[item.index] = _Place(rank, start, file.size)
        state = _nested(getattr(planner, "state_dict", {}), getattr(planner, "mappings", None))
        upload = _Upload(file.parts, places, found_in(state))
        return _done([WriteResult(MetadataIndex(file.name), file.size, upload)])

    def finish(self, metadata: dcp.Metadata, results: list[list[WriteResult]]) -> None:
        ranks: list[_Upload] = [result.storage_data for [result] in results]
        with self._folder.failing(self._step), uploads.PartWriter("index.json") as file:
            file.store = store = self._store
            there = {found.key.removeprefix(store.prefix) for found in store.list(store.prefix)}
            if not there.issuperset(name for rank in ranks for name, _ in rank.parts):
                raise ConflictError("some of its parts are gone. Do all ranks use one lake?")
            file.write(json.dumps(_index(metadata, ranks)).encode())
        size = sum(result.size_in_bytes for [result] in results)
        manifest = {"format": SHARDED, "size": size, "parts": file.parts}
        self._folder.publish(store, self._step, manifest, set().union(*(r.read for r in ranks)))


class ShardReader(_InRun, dcp.StorageReader):
    """Loads one step, on any number of ranks. Get it from `Checkpoints.reader`."""

    def __init__(self, folder: RunFolder, saved: Saved, manifest: dict[str, Any]) -> None:
        self._folder, self._saved = folder, saved
        self._index = json.loads(b"".join(folder.read(saved, manifest["parts"])))
        self._places = {
            MetadataIndex(name, offsets): _Place(*place)
            for name, offsets, place in self._index["places"]
        }

    def read_metadata(self) -> dcp.Metadata:
        items = {name: _metadata(item) for name, item in self._index["items"].items()}
        paths = {name: tuple(path) for name, path in self._index["paths"].items()}
        return dcp.Metadata(items, planner_data=paths or None)

    def set_up_storage_reader(self, metadata: dcp.Metadata, *args: Any, **kwargs: Any) -> None:
        """The index is all that a read needs."""

    def prepare_local_plan(self, plan: dcp.LoadPlan) -> dcp.LoadPlan:
        return replace(plan, storage_data=self._saved.key)

    def prepare_global_plan(self, plans: list[dcp.LoadPlan]) -> list[dcp.LoadPlan]:
        if len({plan.storage_data for plan in plans}) > 1:
            raise ConflictError("The ranks chose different checkpoints. Give reader() the step.")
        return plans

    def read_data(self, plan: dcp.LoadPlan, planner: dcp.LoadPlanner) -> Future[None]:
        def place(item: dcp.ReadItem) -> _Place:
            return self._places[item.storage_index]

        wanted = {at: list(items) for at, items in groupby(sorted(plan.items, key=place), place)}
        for at, value in self._values(wanted):
            for item in wanted[at]:
                if item.type == LoadItemType.BYTE_IO:
                    # The planner unpickles freely, so it gets only what has loaded safely.
                    torch.save(value, checked := io.BytesIO())
                    planner.load_bytes(item, io.BytesIO(checked.getvalue()))
                else:
                    target = planner.resolve_tensor(item).detach()
                    target.copy_(value[_window(item.storage_offsets, item.lengths)])
                    planner.commit_tensor(item, target)
        return _done(None)

    def whole(self) -> dict[str, Any]:
        """The state with each tensor in one piece, on the CPU."""
        metadata, state = self.read_metadata(), {}
        indexes = {place: index for index, place in self._places.items()}
        for at, value in self._values(indexes):
            name, offsets = indexes[at].fqn, indexes[at].offset
            if isinstance(item := metadata.state_dict_metadata[name], dcp.TensorStorageMetadata):
                if name not in state:
                    state[name] = torch.empty(item.size, dtype=item.properties.dtype)
                state[name][_window(offsets or (), value.shape)] = value
            else:
                state[name] = value
        return _nested({n: state[n] for n in metadata.state_dict_metadata}, metadata.planner_data)

    def _values(self, places: Iterable[_Place]) -> Iterator[tuple[_Place, Any]]:
        """The items there, in stored order. Only their parts are fetched, each one once."""
        size, files = self._index["part_bytes"], self._index["ranks"]
        spans = {at: range(at.start // size, -(-at.end // size)) for at in sorted(places)}
        needed = dict.fromkeys((at.rank, n) for at, numbers in spans.items() for n in numbers)
        parts = self._folder.read(self._saved, (files[rank][n] for rank, n in needed))
        held, part = None, memoryview(b"")
        for at, numbers in spans.items():
            content = io.BytesIO()
            for number in numbers:
                if held != (at.rank, number):
                    held, part = (at.rank, number), memoryview(next(parts))
                content.write(part[max(at.start - number * size, 0) : at.end - number * size])
            content.seek(0)
            yield at, load_safely(content)


def _write(name: str, data: torch.Tensor | io.BytesIO, file: Any) -> None:
    if isinstance(data, torch.Tensor):
        tensor = data.detach().cpu()
        # A view would bring along all of the memory that it looks into.
        is_view = tensor.untyped_storage().nbytes() != tensor.nbytes
        torch.save(tensor.clone() if is_view else tensor, file)
        return
    try:
        load_safely(io.BytesIO(data.getvalue()))
    except pickle.UnpicklingError as error:
        raise InvalidInputError(
            f"{name} could not be loaded without running code. "
            "Save tensors, arrays, numbers, text, lists, dicts, or objects with a state_dict()."
        ) from error
    file.write(data.getvalue())


def _index(metadata: dcp.Metadata, ranks: list[_Upload]) -> dict[str, Any]:
    items: dict[str, Any] = dict.fromkeys(metadata.state_dict_metadata)
    for name, item in metadata.state_dict_metadata.items():
        if isinstance(item, dcp.TensorStorageMetadata):
            dtype = str(item.properties.dtype).removeprefix("torch.")
            chunks = [(chunk.offsets, chunk.sizes) for chunk in item.chunks]
            items[name] = {"dtype": dtype, "size": item.size, "chunks": chunks}
    return {
        "items": items,
        "paths": metadata.planner_data or {},
        "places": [(i.fqn, i.offset, place) for rank in ranks for i, place in rank.places.items()],
        "ranks": [rank.parts for rank in ranks],
        "part_bytes": uploads.PART_BYTES,
    }


def _metadata(item: dict[str, Any] | None) -> dcp.TensorStorageMetadata | dcp.BytesStorageMetadata:
    if item is None:
        return dcp.BytesStorageMetadata()
    chunks = [dcp.ChunkStorageMetadata(*map(torch.Size, chunk)) for chunk in item["chunks"]]
    properties = TensorProperties(getattr(torch, item["dtype"]))
    return dcp.TensorStorageMetadata(properties, torch.Size(item["size"]), chunks)


def _nested(flat: dict[str, Any], paths: Any) -> dict[str, Any]:
    return unflatten_state_dict(flat, paths) if paths else flat


def _window(offsets: Iterable[int], sizes: Iterable[int]) -> tuple[slice, ...]:
    return tuple(slice(at, at + size) for at, size in zip(offsets, sizes, strict=True))


def _done(result: T) -> Future[T]:
    future: Future[T] = Future()
    future.set_result(result)
    return future
