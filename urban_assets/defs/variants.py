"""Computing a variant: the planner runs on a linked copy of the city, with other settings."""

import logging
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import dagster as dg

from urban_assets.defs.assets import ASSET_GRAPH
from urban_assets.defs.instance import register_city
from urban_assets.defs.update import execute_steps
from urban_assets.errors import UserError
from urban_assets.landing.inbox import SETTINGS_FILE
from urban_assets.landing.ledger import Ledger
from urban_assets.landing.originals import VERIFIED_STAMP_NAME
from urban_assets.landing.variants import (
    RECORD_FILE_NAME,
    VariantRecord,
    delete_variant,
    hash_main_results,
)
from urban_assets.landing.warehouse import lock_city, prepare_warehouse
from urban_assets.planner.checkpoint import Outcome
from urban_assets.planner.graph import INGEST_ASSET, AssetNode
from urban_assets.planner.state import CityState
from urban_assets.settings.assignments import apply_assignments
from urban_assets.tables.publish import PUBLISHED_FILES
from urban_resources.atomic import create_directory, replace_path, write_text
from urban_resources.home import Home
from urban_resources.store import MANIFEST_NAME

logger = logging.getLogger(__name__)


def compute_variant(home: Home, city: str, directory: Path, assignments: Sequence[str]) -> None:
    """Replace `directory` by a home with the city's tables under `assignments`.

    Hold the city's lock. Only tables that are current in the main results are computed, and
    nothing is published. If a step fails, `directory` is unchanged.
    """
    ledger = Ledger.load(home, city)
    main_state = CityState(home, city, ASSET_GRAPH, ledger)
    # Retention would delete the dates that the main results still have.
    settings_text = apply_assignments(ledger.settings_text, [*assignments, "retention="])
    skipped_nodes = _find_skipped_nodes(main_state)
    work_home = Home(home.get_scratch_directory(city) / "variant")
    prepare_warehouse(work_home)
    _link_city(home, work_home, city)
    ledger.releases = []
    ledger.save(work_home, city)
    write_text(work_home.inbox / city / SETTINGS_FILE, settings_text)

    outcome = Outcome()
    with lock_city(work_home, city), dg.DagsterInstance.ephemeral() as instance:
        register_city(instance, city)
        execute_steps(work_home, city, instance, skipped_nodes, outcome)
    if errors := outcome.problems + Ledger.load(work_home, city).error_messages:
        raise UserError("\n".join(["The variant was not stored.", *errors]))

    if directory.exists():
        delete_variant(directory)
    create_directory(city_directory := Home(directory).get_city_directory(city))
    replace_path(work_home.get_city_directory(city) / "tables", city_directory / "tables")
    record = VariantRecord(
        assignments=list(assignments), base_fingerprint=hash_main_results(home, city)
    )
    write_text(directory / RECORD_FILE_NAME, record.model_dump_json())


def _find_skipped_nodes(state: CityState) -> set[AssetNode]:
    """Return the publication, and the nodes that have no current main result to compare with."""
    publication_node = ASSET_GRAPH.producers[PUBLISHED_FILES.name]
    blocked_nodes = state.find_blocked_nodes()
    stale_nodes = {
        node
        for node in ASSET_GRAPH.nodes
        if node is not publication_node and (node in blocked_nodes or state.find_stale_dates(node))
    }
    if ASSET_GRAPH.producers[INGEST_ASSET] in stale_nodes:
        raise UserError(f"The results of {state.name} are out of date. Run `urban run` first.")
    if stale_nodes:
        table_count = sum(len(node.tables) for node in stale_nodes)
        logger.warning(
            f"{state.name}: {table_count} tables are left out of the variant, since the main "
            "results lack them or are out of date. `urban run` computes them."
        )
    return stale_nodes | {publication_node}


def _link_city(home: Home, work_home: Home, city: str) -> None:
    """Share the city's originals, staged rows and tables, but not its archive of releases."""
    source, target = home.get_city_directory(city), work_home.get_city_directory(city)
    ignore_archive = shutil.ignore_patterns(home.get_archive_directory(city).name)
    for name in ("originals", "staged", "tables"):
        if (source / name).exists():
            shutil.copytree(
                source / name,
                target / name,
                ignore=ignore_archive if name == "originals" else None,
                copy_function=_link_or_copy,
            )


def _link_or_copy(source: str, target: str) -> None:
    """Hard-link data files, which are immutable. Manifests and stamps are touched in place."""
    if not source.endswith((MANIFEST_NAME, VERIFIED_STAMP_NAME)):
        with suppress(OSError):  # The file system may have no hard links.
            os.link(source, target)
            return
    shutil.copy2(source, target)
