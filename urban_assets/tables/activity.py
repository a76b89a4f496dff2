"""Tables of the purpose model."""

from urban_assets.tables.inputs import LABELS
from urban_assets.tables.mobility import STAY_ID, ZONE_ID
from urban_assets.tables.table import (
    BOOLEAN,
    BYTES,
    DATE,
    FLOAT32,
    INTEGER,
    NUMBER,
    POSITION,
    SPAN,
    TEXT,
    USER_ID,
    Column,
    Table,
)
from urban_assets.vocabulary import ACTIVITIES

ACTIVITY = {"activity": Column(TEXT, "One of H W S T G M O")}
IS_ACTIVITY = f"activity IN {tuple(ACTIVITIES)}"
ABILITY = {
    "summary": Column(TEXT, "What the model learned from and can tell apart, in plain words"),
    "told_apart": Column(TEXT, "The letters of the purposes that it can give, such as `HWO`"),
}
TESTED = {
    "stays": Column(INTEGER, "Labelled stays of the test people"),
    "people": Column(INTEGER, "The distinct people who made them"),
}

GRAPH_SHARDS = Table(
    "graph_shards",
    "A stay as a node, with the node that each edge rule joins it to, or -1",
    {
        **USER_ID,
        **STAY_ID,
        "shard": Column(INTEGER, "Its group of chains on this date, by default up to 10,000"),
        "node": Column(INTEGER, "Its number in the shard"),
        "nearby": Column(INTEGER, "An adjacent stay"),
        "same_origin": Column(INTEGER, "An adjacent stay; both follow home, or both follow work"),
        "same_destination": Column(INTEGER, "An adjacent stay; both precede home, or both work"),
        "consecutive": Column(
            INTEGER, "The chain's next stay, if adjacent and neither is anchored"
        ),
    },
    rule="node >= 0 AND node NOT IN (nearby, same_origin, same_destination, consecutive)",
    date_source="signalling",
)

UAIM_MODEL = Table(
    "uaim_model",
    "The city's purpose model",
    {
        "weights": Column(BYTES, "Its arrays, as a NumPy `.npz` file"),
        **ABILITY,
        "first_date": Column(DATE, "The first date of the baseline window"),
        "last_date": Column(DATE, "The last"),
        "training_curve": Column(TEXT, "The rows of `model_training_curve`, as JSON"),
    },
    rule="first_date <= last_date",
)

UAIM_PREDICTIONS = Table(
    "uaim_predictions",
    "A stay with its purpose, home and work included",
    {
        **USER_ID,
        **STAY_ID,
        **SPAN,
        **POSITION,
        "activity": Column(TEXT, "One of H W S T G M O: the stay's label, else the model's answer"),
        "confidence": Column(FLOAT32, "The probability of that purpose; 1 for a label"),
        "labelled": Column(BOOLEAN, "Whether the purpose comes from `labels/`"),
        "predicted": Column(TEXT, "The model's answer, which `model_quality` scores"),
        **{
            f"p_{code.lower()}": Column(FLOAT32, f"The model's probability of {name.lower()}")
            for code, name in ACTIVITIES.items()
        },
        "markov_predicted": Column(TEXT, "The Markov network's answer, only on a labelled day"),
        "shard": GRAPH_SHARDS.columns["shard"],
        **ZONE_ID,
    },
    rule=f"{IS_ACTIVITY} AND confidence BETWEEN 0 AND 1",
    date_source="signalling",
)

MODEL_QUALITY = Table(
    "model_quality",
    "The city's purpose model, scored on labelled people whom it never saw",
    {
        "measured": Column(BOOLEAN, "Whether they were enough; if not, the scores are NULL"),
        **ABILITY,
        **TESTED,
        "accuracy": Column(NUMBER, "The share of those stays that it gets right"),
        "accuracy_low": Column(NUMBER, "The lower end of its 95% interval"),
        "accuracy_high": Column(NUMBER, "The upper end"),
        "macro_f1": Column(NUMBER, "The mean F1 of the purposes that they have"),
        "accuracy_without_home_work": Column(NUMBER, "Accuracy where the label is not H or W"),
        "calibration_error": Column(NUMBER, "The mean gap between confidence and accuracy"),
        "markov_accuracy": Column(
            NUMBER, "The accuracy of the paper's comparator, a Markov network"
        ),
        "markov_macro_f1": Column(NUMBER, "Its macro-F1"),
        "markov_accuracy_without_home_work": Column(
            NUMBER, "Its accuracy where the label is not H or W"
        ),
        "labelled_stays": Column(INTEGER, "Stays with a label, of all people"),
        "unmatched_labels": Column(INTEGER, "Labels whose moment lies in no stay"),
        "labels_against_anchors": Column(INTEGER, "Labels that contradict a home or workplace"),
        "one_sided": Column(
            BOOLEAN, "Whether days are partly labelled, or with one purpose or no visit"
        ),
        "stays_labelled_twice": Column(INTEGER, "Stays that several labellers label"),
        "agreement": Column(NUMBER, "The share of those on which all of them agree"),
    },
    rule="measured = (accuracy IS NOT NULL)",
)

MODEL_RECALL = Table(
    "model_recall",
    "A purpose among the labels of the test people",
    {
        **ACTIVITY,
        **TESTED,
        "recall": Column(NUMBER, "The share of them that the model finds"),
        "f1": Column(NUMBER, "The harmonic mean of recall and precision"),
    },
    rule=f"{IS_ACTIVITY} AND recall BETWEEN 0 AND 1",
)

MODEL_CONFUSION = Table(
    "model_confusion",
    "A cell of the confusion matrix that is not empty",
    {**ACTIVITY, "predicted": Column(TEXT, "The model's answer to that label"), **TESTED},
    rule=f"{IS_ACTIVITY} AND stays >= people",
)

MODEL_SHARD_ACCURACY = Table(
    "model_shard_accuracy",
    "A shard of one date that has labels of the test people",
    {
        "shard_date": Column(DATE, "The date"),
        "shard": Column(INTEGER, "The shard, as in `graph_shards`"),
        **TESTED,
        "accuracy": Column(NUMBER, "The share of those stays that the model gets right"),
    },
    rule="accuracy BETWEEN 0 AND 1 AND stays >= people",
)

MODEL_TRAINING_CURVE = Table(
    "model_training_curve",
    "A step of training, if there are labels to check it on",
    {
        "step": Column(
            INTEGER, "Steps so far; with `activity.model: paper`, the epochs of network q"
        ),
        "accuracy": Column(
            NUMBER, "Accuracy on labelled visits that the network is not trained on"
        ),
        "people": Column(INTEGER, "The distinct people who made them"),
    },
    rule="accuracy BETWEEN 0 AND 1",
)

LABEL_CONFLICTS = Table(
    "label_conflicts",
    "A label of a stay whose labels disagree",
    {
        **USER_ID,
        **STAY_ID,
        **SPAN,
        **ACTIVITY,
        "file": Column(TEXT, "The file in `labels/` that gives it"),
        "labeller": LABELS.columns["labeller"],
    },
    rule=IS_ACTIVITY,
)
