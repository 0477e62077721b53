"""A flow as a Dagster job, with its schedule and its sensor.

Prefect 3.9 would add 50 packages to Dagster's 20, lower FastAPI, start an API server for each run,
and need events of our own to poll a store. Skipping is ours, as it follows from a commit's entries.
"""

import json
import os
import sysconfig
import traceback
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import dagster

from corrie import Lake, connect
from corrie.access import policy
from corrie.connections.checkout import Checkout
from corrie.errors import CorrieError, InvalidInputError, check_format
from corrie.host.progress import notice
from corrie.lake import connection_of
from corrie.settings import Settings
from corrie_pipelines.flows import fingerprints
from corrie_pipelines.flows.execution import Execution, FinalError, Memo
from corrie_pipelines.flows.plan import Plan, Step
from corrie_pipelines.flows.result import FlowResult
from corrie_pipelines.tracking import client

FILE_VARIABLE = "CORRIE_FLOW_FILE"
_MEMO_FORMAT = 1
_SECONDS_BETWEEN_LOOKS = 15
_QUEUE = "corrie/flow"
_UNDER_WAY = [dagster.DagsterRunStatus.STARTING, dagster.DagsterRunStatus.STARTED]
_INSTANCE = """\
telemetry:
  enabled: false
concurrency:
  runs:
    tag_concurrency_limits:
      - {key: corrie/flow, value: {applyLimitPerUniqueValue: true}, limit: 1}
run_monitoring:
  enabled: true
"""


def run(flow: Plan, lake: Lake, force: bool) -> FlowResult:
    _require_runnable(flow, lake)
    with dagster.DagsterInstance.from_config(str(_home(connection_of(lake).settings))) as instance:
        id = str(uuid.uuid4())
        execution = Execution(flow, lake, id, {} if force else _memos(instance, flow))
        _job(flow, execution).execute_in_process(instance=instance, raise_on_error=False, run_id=id)
    return execution.result()


def serve(file: Path, flows: list[Plan]) -> NoReturn:
    """Become Dagster's daemon, which starts these flows by their schedules and triggers."""
    with connect() as lake:
        for flow in flows:
            _require_runnable(flow, lake)
            _changes(flow, lake)
        home = _home(connection_of(lake).settings)
    found = definitions(flows)
    if not (found.schedules or found.sensors):
        raise InvalidInputError(
            f"No flow in {file} starts by itself. Give one cron=, on_new_objects= or on_commit=."
        )
    with dagster.DagsterInstance.from_config(str(home)) as instance:
        # A run that died with its machine would hold up its flow's queue for ever.
        for dead in instance.get_runs(dagster.RunsFilter(statuses=_UNDER_WAY)):
            if _QUEUE in dead.tags:
                instance.report_run_failed(dead, "Its daemon stopped.")
    module = "corrie_pipelines.flows.served"
    daemon = str(Path(sysconfig.get_path("scripts"), "dagster-daemon"))
    variables = {"DAGSTER_HOME": str(home), FILE_VARIABLE: str(file.absolute())}
    os.execve(daemon, [daemon, "run", "--module-name", module], os.environ | variables)


def _require_runnable(flow: Plan, lake: Lake) -> None:
    if not flow.steps:
        raise InvalidInputError(f"Flow {flow.name} has no step. Add one with @flow.step.")
    policy.require(connection_of(lake).principal, "merge")
    lake.branch(flow.into)
    client.configure(connection_of(lake).settings)
    if flow.needs_mlflow:
        try:
            client.connect(connection_of(lake).settings)
        except CorrieError as error:
            raise type(error)(f"Flow {flow.name} needs MLflow, so no step ran. {error}") from error


def definitions(flows: list[Plan]) -> dagster.Definitions:
    jobs, schedules, sensors = [], [], []
    for flow in flows:
        jobs.append(job := _job(flow, dagster.resource(_served_execution(flow))))
        if flow.cron:
            schedules.append(_schedule(flow, job))
        if flow.on_new_objects or flow.on_commit:
            sensors.append(_sensor(flow, job))
    return dagster.Definitions(jobs=jobs, schedules=schedules, sensors=sensors)


def _job(flow: Plan, execution: Any) -> dagster.JobDefinition:
    ops = {name: _op(flow, step) for name, step in flow.steps.items()}

    @dagster.op(name=f"{flow.name}__merge", ins=_after(*ops), required_resource_keys={"execution"})
    def merge(context: dagster.OpExecutionContext) -> None:
        context.resources.execution.merge()
        memos = json.dumps({"format": _MEMO_FORMAT, "steps": context.resources.execution.memos})
        context.log_event(dagster.AssetMaterialization(_asset(flow), metadata={"memos": memos}))

    @dagster.job(
        name=f"flow_{flow.name}",
        resource_defs={"execution": execution, "io_manager": dagster.mem_io_manager},
        executor_def=dagster.in_process_executor,
        # Steps report for themselves, and Dagster keeps its own log with the run.
        config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
    )
    def job() -> None:
        done: dict[str, Any] = {}
        for name, step in flow.steps.items():
            done[name] = ops[name](**{f"after_{earlier}": done[earlier] for earlier in step.after})
        merge(**{f"after_{name}": output for name, output in done.items()})

    return job


def _op(flow: Plan, step: Step) -> dagster.OpDefinition:
    backoff = dagster.Backoff.EXPONENTIAL

    @dagster.op(
        name=f"{flow.name}_{step.name}",
        description=step.function.__doc__,
        ins=_after(*step.after),
        required_resource_keys={"execution"},
        retry_policy=dagster.RetryPolicy(step.retries, flow.retry_delay, backoff),
    )
    def op(context: dagster.OpExecutionContext) -> str:
        again = f", try {context.retry_number + 1}" if context.retry_number else ""
        notice(f"{flow.name}: {step.name}{again}")
        try:
            return context.resources.execution.step(step)
        except FinalError as error:
            raise dagster.Failure(str(error), allow_retries=False) from error
        except CorrieError as error:
            notice(f"{flow.name}: {step.name} failed: {error}")
            raise
        except Exception as error:  # a fault in the step's own code, whose author needs the line
            notice("".join(traceback.format_exception(error)).rstrip())
            raise

    return op


def _after(*names: str) -> dict[str, dagster.In]:
    return {f"after_{name}": dagster.In(dagster.Nothing) for name in names}


def _served_execution(flow: Plan) -> Callable[..., Any]:
    @contextmanager
    def resource(context: dagster.InitResourceContext) -> Iterator[Execution]:
        assert context.instance and context.run
        with connect() as lake:
            _require_runnable(flow, lake)
            execution = Execution(flow, lake, context.run.run_id, _memos(context.instance, flow))
            try:
                yield execution
            finally:
                notice(repr(execution.result()))

    return resource


def _schedule(flow: Plan, job: dagster.JobDefinition) -> dagster.ScheduleDefinition:
    try:
        return dagster.ScheduleDefinition(
            job=job,
            cron_schedule=flow.cron,
            execution_timezone="UTC",
            tags={_QUEUE: flow.name},
            default_status=dagster.DefaultScheduleStatus.RUNNING,
        )
    except dagster.DagsterInvalidDefinitionError:
        raise InvalidInputError(
            f'{flow.cron!r} is no cron schedule. Write five fields, such as "0 3 * * *".'
        ) from None


def _sensor(flow: Plan, job: dagster.JobDefinition) -> dagster.SensorDefinition:
    @dagster.sensor(
        name=f"flow_{flow.name}_sensor",
        job=job,
        minimum_interval_seconds=_SECONDS_BETWEEN_LOOKS,
        default_status=dagster.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dagster.SensorEvaluationContext) -> dagster.SensorResult:
        with connect() as lake:
            now = _changes(flow, lake)
        runs = [] if now == context.cursor else [dagster.RunRequest(tags={_QUEUE: flow.name})]
        return dagster.SensorResult(runs, cursor=now)

    return sensor


def _changes(flow: Plan, lake: Lake) -> str:
    """A digest of all that can trigger the flow."""
    connection = connection_of(lake)
    places = [place for step in flow.steps.values() for place in step.sources]
    if flow.on_new_objects and not places:
        raise InvalidInputError(
            f"Flow {flow.name} waits for new objects, but no step has sources=."
        )
    checkout = Checkout(connection, flow.into)
    seen = [fingerprints.source(checkout, p) for p in places if flow.on_new_objects]
    if flow.on_commit:
        seen.append(fingerprints.head(connection.catalog, flow, flow.on_commit))
    return fingerprints.digest(seen)


def _memos(instance: dagster.DagsterInstance, flow: Plan) -> dict[str, Memo]:
    event = instance.get_latest_materialization_event(_asset(flow))
    if not (event and event.asset_materialization):
        return {}
    stored = json.loads(str(event.asset_materialization.metadata["memos"].value))
    check_format(f"The last run of flow {flow.name}", stored["format"], _MEMO_FORMAT)
    return stored["steps"]


def _asset(flow: Plan) -> dagster.AssetKey:
    return dagster.AssetKey(["corrie", flow.name])


def _home(settings: Settings) -> Path:
    """Dagster's folder, with the history of runs. A `dagster.yaml` that is there already stays."""
    home = settings.home / "flows"
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (home / "dagster.yaml").exists():
        (home / "dagster.yaml").write_text(_INSTANCE)
    return home
