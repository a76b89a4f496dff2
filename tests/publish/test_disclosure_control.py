import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from urban_assets.hashing import hash_texts
from urban_assets.publish.disclosure.control import DisclosureControl, ProtectedTable
from urban_assets.publish.disclosure.count_tree import CountTree
from urban_assets.publish.disclosure.hierarchy import Hierarchy
from urban_assets.publish.disclosure.lifetimes import Lifetimes
from urban_assets.publish.disclosure.publication import Publication
from urban_assets.publish.disclosure.record_store import prepare_records

LEVELS = [["zone"], ["purpose"]]
ID_HASHES = hash_texts([f"p{index}" for index in range(26_000)])
LIFETIMES = Lifetimes(pd.DataFrame({"start": 0, "stop": 1}, index=ID_HASHES))


def make_records(*groups):
    """Return one record per id, from groups of (zone, purpose, id count) with disjoint ids."""
    rows = [(zone, purpose) for zone, purpose, id_count in groups for _ in range(id_count)]
    table = pd.DataFrame(rows, columns=["zone", "purpose"])
    return table.assign(person=ID_HASHES[: len(table)], weight=1.0)


def protect_counts(min_people, records, levels=LEVELS, **options):
    hierarchy = Hierarchy(levels, **options)
    tree = CountTree(prepare_records(records, hierarchy), hierarchy, LIFETIMES, min_people)
    return DisclosureControl(min_people).protect_groups(tree.merge_small_cells(), hierarchy)


def get_people_by_cell(table):
    keys = table[["zone", "purpose"]].fillna(-1).to_numpy().tolist()
    return {tuple(key): people for key, people in zip(keys, table["people"], strict=True)}


def test_repeated_records_count_as_one_person():
    protected = protect_counts(10, pd.concat([make_records((0, 0, 1))] * 20))
    assert protected.rows.empty
    assert protected.suppressed_share == 1


def test_threshold_applies_before_weighting():
    records = make_records((0, 0, 9)).assign(weight=500.0)
    assert protect_counts(10, records).rows.empty


def test_zero_weight_ids_are_not_counted():
    group = make_records((0, 0, 10)).assign(weight=[3.0] + [0.0] * 9)
    assert protect_counts(10, group).rows.empty


def test_cell_at_threshold_is_published():
    rows = protect_counts(10, make_records((0, 0, 10)).assign(weight=2.5)).rows
    assert rows[["zone", "purpose", "people", "value"]].to_numpy().tolist() == [[0, 0, 10, 25]]


def test_known_total_triggers_secondary_suppression():
    protected = protect_counts(10, make_records((0, 0, 97), (0, 1, 3)), known_totals=["zone"])
    assert get_people_by_cell(protected.rows) == {(0, -1): 100}


def test_secondary_suppression_selects_smallest_group():
    records = make_records((0, 0, 80), (0, 1, 17), (0, 2, 3))
    protected = protect_counts(10, records, known_totals=["zone"])
    assert get_people_by_cell(protected.rows) == {(0, 0): 80, (0, -1): 20}
    assert (protected.coarsened_share, protected.suppressed_share) == (0.2, 0)


def test_known_sum_across_branches_triggers_secondary_suppression():
    """Zone 0's total is known, so its 97 with purpose 0 would reveal its 3 with purpose 1."""
    records = make_records((0, 0, 97), (0, 1, 3), (1, 0, 13), (2, 0, 40), (3, 1, 7), (4, 1, 10))
    levels = ["purpose", "zone"]
    assert (0, 0) in get_people_by_cell(protect_counts(10, records, levels).rows)
    cells = get_people_by_cell(protect_counts(10, records, levels, known_sums=[["purpose"]]).rows)
    assert set(cells) == {(-1, 0), (-1, 1), (1, 0), (2, 0), (4, 1)}


def test_interval_depends_only_on_the_rounded_count():
    records = make_records(*((zone, 0, 11 + zone % 19) for zone in range(190)))
    rows = protect_counts(10, records.assign(weight=2.0)).rows
    intervals = rows[["people", "value", "low", "high"]].drop_duplicates()
    assert sorted(intervals["people"]) == [10, 20, 30]


def test_intervals_cover_nine_in_ten_true_totals():
    """Each of 500 cells is a sample of 2% from its population."""
    rng = np.random.default_rng(0)
    populations = rng.integers(1200, 3000, 500)
    groups = ((zone, 0, count) for zone, count in enumerate(rng.binomial(populations, 0.02)))
    rows = protect_counts(10, make_records(*groups).assign(weight=50.0)).rows
    expected = pd.Series(populations[rows["zone"]])
    assert 0.87 <= expected.between(rows["low"], rows["high"]).mean() <= 0.93


def test_small_cells_merge_before_suppression():
    records = make_records((0, 0, 5), (0, 1, 5), (1, 0, 30), (2, 0, 6), (3, 0, 4))
    protected = protect_counts(10, records)
    assert get_people_by_cell(protected.rows) == {(0, -1): 10, (1, 0): 30}
    assert (protected.coarsened_share, protected.suppressed_share) == (0.2, 0.2)


def test_merged_cell_counts_distinct_ids():
    records = pd.concat([make_records((0, 0, 5)), make_records((0, 1, 5))])
    assert protect_counts(10, records).rows.empty


def test_rounding_is_unbiased_and_consistent_for_same_ids():
    table = make_records(*((zone, 0, 13) for zone in range(2000)))
    rows = protect_counts(10, pd.concat([table, table.assign(purpose=1)])).rows
    assert set(rows["people"]) == set(rows["value"]) == {10, 20}
    assert rows["value"].mean() == pytest.approx(13, abs=0.3)
    assert (rows.groupby("zone")["people"].nunique() == 1).all()


def test_threshold_of_one_preserves_values():
    rows = protect_counts(1, make_records((0, 0, 97), (0, 1, 3)).assign(weight=1.234)).rows
    assert get_people_by_cell(rows) == {(0, 0): 97, (0, 1): 3}
    assert rows["value"].tolist() == pytest.approx([97 * 1.234, 3 * 1.234])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(2, 6), st.integers(1, 150))
def test_merge_partitions_records_into_groups_above_threshold(seed, min_people, size):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.geometric(0.5, (size, 3)), columns=["zone", "purpose", "hour"])
    table = table.assign(person=rng.choice(ID_HASHES[:25], size), weight=1.0)
    levels = [*LEVELS, ["hour"]]
    hierarchy = Hierarchy(levels, known_totals=["zone"])
    groups = CountTree(table, hierarchy, LIFETIMES, min_people).merge_small_cells()

    # Each record belongs to the finest group that matches its keys.
    remaining = table
    for group in groups.sort_values("depth", ascending=False).to_dict("records"):
        is_member = np.ones(len(remaining), bool)
        for (key,) in levels[: group["depth"]]:
            is_member &= remaining[key] == group[key]
        assert (remaining["person"][is_member].nunique(), is_member.sum()) == (
            group["people"],
            group["value"],
        )
        assert group["people"] >= min_people or len(groups) == 1
        remaining = remaining[~is_member]
    assert remaining.empty

    shuffled = table.sample(frac=1, random_state=0)
    expected, actual = (protect_counts(min_people, rows, levels).rows for rows in (table, shuffled))
    pd.testing.assert_frame_equal(expected, actual)
    assert (expected["people"] % min_people == 0).all()


def test_shares_are_renormalised_after_suppression():
    rows = pd.DataFrame({"pattern": 1, "share": [0.6, 0.37, 0.03], "people": [60, 37, 3]})
    protected = DisclosureControl(10).protect_shares(rows, group_keys=["pattern"])
    assert protected.rows.to_dict("list") == {"pattern": [1, 1], "share": [0.62, 0.38]}
    assert protected.suppressed_share == 0.03


def test_statistics_are_rounded_except_coordinates():
    rows = pd.DataFrame(
        {"lon": 120.12345, "demand": [1234.5, 0.012345, 765.5], "people": [10, 50, 9.9]}
    )
    protected = DisclosureControl(10).protect_statistics(rows, weight_column="demand")
    assert protected.rows.to_dict("list") == {"lon": [120.12345] * 2, "demand": [1200, 0.012]}
    assert protected.suppressed_share == 0.38


def test_publication_rejects_unprotected_tables():
    rows = pd.DataFrame({"people": [3]})
    with pytest.raises(TypeError, match="only be created by disclosure control"):
        ProtectedTable(object(), 10, rows)
    for table in rows, DisclosureControl(1).protect_statistics(rows):
        with pytest.raises(TypeError, match="is not a ProtectedTable"):
            Publication(None, 10, {"flows": table})
