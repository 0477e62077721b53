"""A PyTorch `DataLoader` around Corrie's loader, which still knows where to resume."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from torch.utils.data import DataLoader, IterableDataset

from corrie.errors import InvalidInputError
from corrie.training.loader.batch_source import Batch, Batches
from corrie.training.loader.callers import refuse_prepared
from corrie.training.loader.device import as_tensors


class _Loader(Protocol):
    @property
    def sampler(self) -> Any: ...
    def set_epoch(self, epoch: int) -> None: ...
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...
    def _length(self) -> int: ...
    def _batches(self) -> Iterator[Batch]: ...
    def _counted_from_torch(self, begin: Batches, has_workers: bool) -> Iterator[Batch]: ...


@dataclass(eq=False)
class BatchDataset(IterableDataset):
    """The loader as an `IterableDataset`, whose batches are not counted yet."""

    loader: _Loader

    def __len__(self) -> int:
        return self.loader._length()

    def __iter__(self) -> Iterator[Batch]:
        refuse_prepared()
        return self.loader._batches()

    def set_epoch(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)


class CountedDataLoader(DataLoader):
    """A `DataLoader` that counts batches as the loop takes them, since workers run ahead."""

    def __init__(self, dataset: BatchDataset, **options: Any) -> None:
        if options.pop("batch_size", None) is not None or options.get("in_order") is False:
            raise InvalidInputError(
                "The loader makes the batches and their order: set those on it."
            )
        options.setdefault("collate_fn", partial(as_tensors, device=None))
        super().__init__(dataset, batch_size=None, **options)
        self.sampler.set_epoch = dataset.loader.sampler.set_epoch

    def __iter__(self) -> Iterator[Batch]:
        return self.dataset.loader._counted_from_torch(super().__iter__, self.num_workers > 0)

    def set_epoch(self, epoch: int) -> None:
        self.dataset.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        return self.dataset.loader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.dataset.loader.load_state_dict(state)
