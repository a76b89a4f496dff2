"""Brings a city up to date, by executing the planner's steps as Dagster runs in this process."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import date, timedelta
from functools import lru_cache

import dagster as dg
from sqlalchemy.exc import OperationalError

from urban_assets.defs.assets import ASSET_GRAPH, ASSETS
from urban_assets.defs.checks import report_checks
from urban_assets.defs.instance import (
    CITY_TAG,
    STEP_JOB_NAME,
    fail_interrupted_steps,
    open_home_instance,
    register_city,
)
from urban_assets.defs.partition_status import sync_partition_status
from urban_assets.defs.partitions import replace_dates
from urban_assets.defs.resources import build_resources
from urban_assets.errors import UserError
from urban_assets.landing.diagnostics import collect_errors
from urban_assets.landing.error_handling import capture_errors
from urban_assets.landing.inbox import InboxSnapshot, check_city_name
from urban_assets.landing.ledger import Ledger
from urban_assets.landing.releases import sync_published
from urban_assets.landing.retention import is_expiry_due
from urban_assets.landing.warehouse import lock_city
from urban_assets.planner.checkpoint import Checkpoint, Outcome, hash_inbox, save_checkpoint
from urban_assets.planner.graph import INGEST_ASSET, AssetNode
from urban_assets.planner.steps import Step, plan_next_step
from urban_resources.dagster_internals import (
    has_active_backfill,
    reuse_connections,
    was_interrupted,
)
from urban_resources.home import Home
from urban_resources.partition_keys import build_partition_tags

QUIET_RUN_CONFIG = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
MAX_REPEATED_STEPS = 5


def update_city(
    home: Home, city: str, until: str | None = None, instance: dg.DagsterInstance | None = None
) -> Outcome:
    """Run every stale step, or those that the table `until` needs. A failure skips descendants.

    Args:
        instance: The instance that records the runs. By default, that of `home`.
    """
    outcome, skipped_nodes = Outcome(), _list_unneeded_nodes(until)
    with capture_errors(home, city, outcome.problems), ExitStack() as stack:
        check_city_name(city)
        store = stack.enter_context(lock_city(home, city))
        stack.enter_context(_translate_storage_errors())
        inbox_hash, checkpoint = hash_inbox(home, city), Checkpoint.load(home, city)
        is_complete = not until and not _has_unsettled_files(home, city)
        instance = instance or stack.enter_context(open_home_instance(home))
        register_city(instance, city)
        stack.enter_context(reuse_connections(instance))
        fail_interrupted_steps(instance, city)
        is_synced = False
        with capture_errors(home, city, outcome.problems):
            execute_steps(home, city, instance, skipped_nodes, outcome)
            outcome.problems += collect_errors(store, city)
            # A file that another program has open is not an error, but the next run must retry it.
            inbox = InboxSnapshot.scan(home, city, Ledger.load(home, city))
            is_synced = sync_published(home, city, inbox.settings.publish.min_people)
            if outcome.problems and not until and is_expiry_due(Ledger.load(home, city)):
                outcome.problems.append(
                    f"{city}: records older than retention.raw_record_days are still stored. "
                    "They are deleted once the errors above are fixed and the run completes."
                )
        sync_partition_status(home, instance, city)
        report_checks(home, instance, city)
        if is_complete and not has_active_backfill(instance):
            is_same_inbox = checkpoint.inbox_hash == inbox_hash
            failure_count = checkpoint.failure_count + 1 if is_same_inbox else 1
            has_failed = outcome.problems or not is_synced
            save_checkpoint(home, city, inbox_hash, failure_count if has_failed else 0)
    return outcome


def execute_steps(
    home: Home,
    city: str,
    instance: dg.DagsterInstance,
    skipped_nodes: set[AssetNode],
    outcome: Outcome,
) -> None:
    """Run the stale steps that need none of `skipped_nodes`, and add failed nodes to that set."""
    executed_steps: list[Step] = []
    while step := plan_next_step(home, city, ASSET_GRAPH, skipped_nodes):
        if executed_steps[-MAX_REPEATED_STEPS:] == [step] * MAX_REPEATED_STEPS:
            raise RuntimeError(f"{step.nodes[0].name} is still stale after it has run.")
        executed_steps.append(step)
        outcome.steps += [(node.name, day) for node in step.nodes for day in step.dates]
        for name, message in _execute_step(home, city, instance, step).items():
            skipped_nodes.add(ASSET_GRAPH.producers[name])
            outcome.problems.append(f"{city}: {name} failed. {message}")


def _execute_step(
    home: Home, city: str, instance: dg.DagsterInstance, step: Step
) -> dict[str, str]:
    """Return an error message for each asset that failed."""
    staged_dates = {
        day for version in Ledger.load(home, city).versions for day in version.staged.days
    }
    job = _build_job(
        home, bool(step.dates[0]), min(staged_dates, default=None), max(staged_dates, default=None)
    )
    result = job.execute_in_process(
        QUIET_RUN_CONFIG,
        instance,
        raise_on_error=False,
        asset_selection=[dg.AssetKey(table.name) for node in step.nodes for table in node.tables],
        tags={CITY_TAG: city, **build_partition_tags(city, step.dates[0], step.dates[-1])},
    )
    if was_interrupted(result):
        raise KeyboardInterrupt
    errors = {
        str(event.step_key): _describe_failure(event) for event in result.get_step_failure_events()
    }
    if not errors and not result.success:
        return {step.nodes[0].name: f"Dagster's run {result.run_id} failed."}
    return errors


@lru_cache(4)
def _build_job(
    home: Home, is_daily: bool, first_date: date | None, last_date: date | None
) -> dg.JobDefinition:
    """Partition by one city's dates. Dagster is slow on the gaps between several cities'."""
    day_count = (last_date - first_date).days + 1 if first_date and last_date else 0
    dates = {first_date + timedelta(offset) for offset in range(day_count) if first_date}
    tables = [
        name for name, node in ASSET_GRAPH.producers.items() if bool(node.date_source) == is_daily
    ]
    definitions = dg.Definitions(
        replace_dates(ASSETS, dates),
        jobs=[dg.define_asset_job(STEP_JOB_NAME, tables)],
        resources=build_resources(home, ASSET_GRAPH),
    )
    return definitions.resolve_job_def(STEP_JOB_NAME)


def _has_unsettled_files(home: Home, city: str) -> bool:
    with suppress(UserError):  # `plan_next_step` reports the error.
        return bool(InboxSnapshot.scan(home, city, Ledger.load(home, city)).find_unsettled_paths())
    return False


def _list_unneeded_nodes(table: str | None) -> set[AssetNode]:
    producers = ASSET_GRAPH.producers
    if table is None:
        return set()
    node = producers[table]
    return set(ASSET_GRAPH.nodes) - {producers[INGEST_ASSET], node, *ASSET_GRAPH.ancestors[node]}


def _describe_failure(event: dg.DagsterEvent) -> str:
    failure = event.step_failure_data
    if failure.user_failure_data and failure.user_failure_data.description:
        return failure.user_failure_data.description
    assert failure.error
    return (failure.error.cause or failure.error).message.strip().splitlines()[0]


@contextmanager
def _translate_storage_errors() -> Iterator[None]:
    try:
        yield
    except OperationalError as error:
        message = f"Dagster cannot write its history ({error.orig}). Check the disk's free space"
        raise OSError(message) from None
