"""Makes Hugging Face's `Trainer` take loaders in place of datasets."""

from typing import Any, TypeVar

from corrie.errors import InvalidInputError
from corrie.training.loader.loader import Loader

T = TypeVar("T")


def with_loaders(trainer: type[T]) -> type[T]:
    """A subclass of transformers' `Trainer`, or of one like it, that takes loaders as datasets.

    The loaders set the batch sizes, and a checkpoint holds the training loader's state.

    >>> corrie.with_loaders(Trainer)(model, args, train_dataset=loader, eval_dataset=val).train()
    """
    if not isinstance(trainer, type) or not hasattr(trainer, "get_train_dataloader"):
        raise InvalidInputError("with_loaders takes the class transformers.Trainer, or a subclass.")
    if issubclass(trainer, _TakesLoaders):
        return trainer
    return type(trainer.__name__, (_TakesLoaders, trainer), {})


class _TakesLoaders:
    """Overrides `Trainer`'s hooks where the dataset is a loader, and leaves them otherwise."""

    def train(self: Any, resume_from_checkpoint: Any = None, *more: Any, **named: Any) -> Any:
        if isinstance(loader := self.train_dataset, Loader):
            from corrie.training.trainers.feed import KeepsState

            self.args.per_device_train_batch_size = loader.batch_size
            loader._join_ranks()
            self.remove_callback(KeepsState)
            self.add_callback(keeper := KeepsState(loader))
            keeper.restore(resume_from_checkpoint, self.args.output_dir)
        return _base(self).train(resume_from_checkpoint, *more, **named)

    def get_train_dataloader(self: Any) -> Any:
        if not isinstance(self.train_dataset, Loader):
            return _base(self).get_train_dataloader()
        return self._feed(self.train_dataset)

    def get_eval_dataloader(self: Any, eval_dataset: Any = None) -> Any:
        given = self.eval_dataset if eval_dataset is None else eval_dataset
        given = self.eval_dataset[given] if isinstance(given, str) else given
        if not isinstance(given, Loader):
            return _base(self).get_eval_dataloader(eval_dataset)
        return self._evaluation_feed(given)

    def get_test_dataloader(self: Any, test_dataset: Any) -> Any:
        if not isinstance(test_dataset, Loader):
            return _base(self).get_test_dataloader(test_dataset)
        return self._evaluation_feed(test_dataset, shuffle=False)  # Predictions have no keys.

    def _evaluation_feed(self: Any, loader: Loader, **options: Any) -> Any:
        self.args.per_device_eval_batch_size = loader.batch_size
        # Ranks gather batches of one size. Accelerate then cuts the padding off.
        if self.args.world_size > 1 and loader._options.last_batch == "short":
            options["last_batch"] = "pad"
        return self._feed(loader._with(**options))

    def _feed(self: Any, loader: Loader) -> Any:
        from corrie.training.trainers.feed import Feed

        loader._join_ranks()
        each = self._train_batch_size * self.args.gradient_accumulation_steps
        if loader.world_size != (ranks := self.get_total_train_batch_size(self.args) // each):
            raise InvalidInputError(
                f"Trainer divides the data among {ranks} ranks, and this loader among "
                f"{loader.world_size}. Leave its world_size out, or give it data_parallel."
            )
        return Feed(loader, self._get_collator_with_removed_columns(self.data_collator), self.args)


def _base(trainer: Any) -> Any:
    return super(_TakesLoaders, trainer)
