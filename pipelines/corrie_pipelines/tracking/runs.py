"""`track`: an MLflow run that also records the commit and the data that training read."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from corrie.access import policy
from corrie.catalog.model import SHORT_ID, Entry
from corrie.connections import selections
from corrie.errors import InvalidInputError, UnavailableError
from corrie.host.progress import notice
from corrie.lineage.recorder import Recorder, recorder
from corrie.lineage.records import Input, Record
from corrie.lineage.registry import Registry
from corrie.ref import Ref, checkout_of
from corrie_pipelines.tracking import client

_LONGEST_TAG = 5000  # what every MLflow backend takes


@dataclass(frozen=True)
class Run:
    """A tracked run. Read through `data`, which stays at the run's commit while a branch moves.

    `id` is the run's id in MLflow, and `record` the id of its lineage record.
    """

    id: str
    record: str
    data: Ref


@contextmanager
def track(
    ref: Ref, name: str | None = None, *, experiment: str | None = None, nested: bool = False
) -> Iterator[Run]:
    """Make the block an MLflow run that records `ref`'s commit and what was read at it.

    The commit is kept for good. Log, tag and register with MLflow's own functions. `lake.lineage`
    then leads from a model back to its data. `nested` makes it a child of the active run.

    >>> with track(lake.branch("tips"), experiment="fares") as run:
    ...     model = fit(run.data.table("trips").to_arrow())
    ...     mlflow.sklearn.log_model(model, name="model", registered_model_name="fares")
    """
    if not isinstance(ref, Ref):
        raise InvalidInputError('Give the ref to train on, as in track(lake.ref("main")).')
    checkout = checkout_of(ref)
    connection = checkout.connection
    if checkout.in_transaction:
        raise InvalidInputError("Cannot track inside a transaction: it is not committed yet.")
    policy.require(connection.principal, "keep a commit for good")
    mlflow = client.connect(connection.settings)
    lineage = recorder(connection)
    experiment_id = mlflow.set_experiment(experiment).experiment_id if experiment else None
    with checkout.watch() as read, selections.watch() as selected:
        frozen = checkout.frozen()
        with mlflow.start_run(run_name=name, experiment_id=experiment_id, nested=nested) as active:
            run = active.info
            record = lineage.record(run.run_name, frozen.ref, run=run.run_id)
            tags = {"commit": record.commit, "ref": ref.name, "record": record.id}
            mlflow.set_tags({f"corrie.{key}": value for key, value in tags.items()})
            try:
                yield Run(run.run_id, record.id, Ref(frozen))
            finally:
                inputs = _at_commit(read, frozen.state().entries, record)
                parts = tuple(sorted(s for s in selected if Input(s.kind, s.name) in inputs))
                lineage.add(record.id, inputs=inputs, selections=parts)
                try:
                    _exchange(mlflow, lineage, record, inputs, parts)
                except (UnavailableError, mlflow.MlflowException) as error:
                    # Raising would hide the block's own error, and the lake has the inputs.
                    notice(f"Warning: record {record.id} may lack its models. {error}")


def _at_commit(read: list[Entry], held: tuple[Entry, ...], record: Record) -> tuple[Input, ...]:
    """The entries read that are in the record's commit. Warns of any that changed meanwhile."""
    if moved := sorted({entry.name for entry in read if entry not in held}):
        notice(
            f"Warning: {', '.join(moved)} changed during the run, and commit "
            f"{record.commit[:SHORT_ID]} lacks that change. Read through `run.data`."
        )
    if not read:
        notice("Warning: the run recorded no input. Open its data inside the block, on `run.data`.")
    return tuple(sorted({Input(*entry.key) for entry in read if entry in held}))


def _exchange(
    mlflow: Any,
    lineage: Recorder,
    record: Record,
    inputs: tuple[Input, ...],
    parts: tuple[selections.Selection, ...],
) -> None:
    """Show the inputs in MLflow, and note its registered models in the lake."""
    assert record.run
    versions = list(Registry(mlflow.get_tracking_uri()).made_by([record.run]))
    lineage.add(record.id, models=tuple(model for _, model in versions))
    entities = mlflow.entities
    datasets = [
        entities.DatasetInput(
            entities.Dataset(read.name, record.commit, "corrie", f"{read} at {record.commit}"),
            [entities.InputTag("mlflow.data.context", "training")],
        )
        for read in inputs
    ]
    tracking = mlflow.MlflowClient()
    tracking.log_inputs(record.run, datasets)
    tracking.set_tag(record.run, "corrie.inputs", ", ".join(map(str, inputs)))
    if parts:
        tracking.set_tag(record.run, "corrie.selections", "\n".join(map(str, parts))[:_LONGEST_TAG])
    for _, model in versions:
        tracking.set_model_version_tag(model.name, model.version, "corrie.commit", record.commit)
