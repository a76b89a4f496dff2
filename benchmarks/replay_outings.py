"""An ablation of the outing network: stay F1 with it, with its two rules alone, and with neither.

    python -m benchmarks.replay_outings [FOLD ...]

The network was trained on simulated people only. The replay is scored on the reported dates.
"""

import sys
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.replay import TIMEZONE, TUNING_FOLDS, Replay
from benchmarks.stays_scores import count_matches, cut_at_midnight, to_naive_times
from urban_assets.mobility import outings
from urban_assets.mobility.absences import FEATURE_SCALES
from urban_assets.mobility.stays import find_stays

ABLATIONS = {
    "network and rules": {"LAYERS": outings.LAYERS},
    "rules alone": {"LAYERS": [np.zeros((len(FEATURE_SCALES) + 1, 1), np.float32)]},
    "neither": {"classify_absences": lambda features: np.zeros(len(features), bool)},
}


def select_reported_parts(stays: pd.DataFrame, people: pd.DataFrame) -> pd.DataFrame:
    parts = cut_at_midnight(to_naive_times(stays, TIMEZONE))
    dates = pd.to_datetime(people.set_index("user_id")["reported_date"])
    return parts[parts["date"] == parts["user_id"].map(dates)]


def main() -> None:
    replay = Replay(folds=tuple(sys.argv[1:]) or TUNING_FOLDS)
    records = pd.concat(map(replay.simulate_records, range(replay.day_count)))
    truth = select_reported_parts(replay.stays, replay.people)
    for name, replacements in ABLATIONS.items():
        with patch.multiple(outings, **replacements):
            stays = select_reported_parts(find_stays(records, cells=replay.cells), replay.people)
        match_count = count_matches(truth, stays, ["user_id", "date"])
        print(
            f"{name}: precision {match_count / len(stays):.3f}, recall "
            f"{match_count / len(truth):.3f}, F1 {2 * match_count / (len(stays) + len(truth)):.3f}"
        )


if __name__ == "__main__":
    main()
