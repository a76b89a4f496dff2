"""Sentences for planners on a model's inputs, its limits and its labels."""

from collections.abc import Mapping
from typing import Any

from urban_assets.activity.chains import MISSING
from urban_assets.activity.metrics import MIN_TEST_STAYS, MIN_TEST_USERS
from urban_assets.activity.training_data import TrainingData
from urban_assets.vocabulary import ACTIVITIES

ONE_SIDED_WARNING = (
    "The labels are one-sided: they leave out many stays of the days that they cover, or hold one "
    "purpose only, or no visit. Accuracy on them says little of other stays."
)


def describe_inputs(data: TrainingData, preset: str) -> str:
    is_used = {
        "homes and workplaces": True,
        "times of day": True,
        "land use": not data.cover.is_empty,
        "venues": preset != "paper" and data.venues["activity"].notna().any(),
        "check-ins": preset != "paper" and data.checkin_counts.any(),
        "a survey's shares": preset != "paper" and (data.survey_shares["kind"] == "activity").any(),
        "labelled stays": (data.training_labels != MISSING).any(),
    }
    *names, last_name = (name for name in is_used if is_used[name])
    return f"Purposes are inferred from {', '.join(names)} and {last_name}."


def describe_unsupported_classes(supported_codes: str) -> list[str]:
    """Return a sentence on the classes missing from `supported_codes`, if there are any."""
    if supported_codes == "HWO":
        return ["Only home, work and other can be told apart."]
    names = [name.lower() for code, name in ACTIVITIES.items() if code not in supported_codes]
    return [f"These purposes count as other: {', '.join(names)}."] if names else []


def explain_unsupported_classes(supported_codes: str, data: TrainingData, preset: str) -> list[str]:
    """Return a sentence on the classes missing from `supported_codes`, with the cause."""
    if preset == "paper":
        cause = "The paper's model knows only the purposes that it has labels to learn from."
    elif data.cover.is_empty and data.venues.empty and supported_codes == "HWO":
        return [
            "Without land use or venues, only home, work and other can be told apart. "
            "Files in landuse/ or venues/ would add shopping, leisure, sports and medical visits."
        ]
    else:
        cause = "Nothing in the land use, venues or labels shows the rest."
    return [f"{sentence} {cause}" for sentence in describe_unsupported_classes(supported_codes)]


def describe_evaluation(scores: Mapping[str, Any]) -> str:
    """Describe `scores`, a row of `model_quality`."""
    if not scores["measured"]:
        return "Their accuracy was not measured in this city."
    sentence = "Their accuracy was measured on labelled people whom the model never saw."
    return f"{sentence} {ONE_SIDED_WARNING}" if scores["one_sided"] else sentence


def collect_label_warnings(scores: Mapping[str, Any], conflict_count: int) -> list[str]:
    """Warn about `scores`, a row of `model_quality`, and `conflict_count` conflicting stays."""
    warnings = []
    if not scores["labelled_stays"]:
        warnings.append(
            "The accuracy of purposes was not measured, as no stay has a label. `urban label` "
            "makes a page on which to label a sample, which also improves the model."
        )
    elif not scores["measured"]:
        warnings.append(
            f"The accuracy of purposes was not measured. That takes {MIN_TEST_STAYS} labelled "
            f"stays of {MIN_TEST_USERS} people in the fifth that is kept for testing, which has "
            f"{scores['stays']:,} of {scores['people']:,}. Label more people."
        )
    if scores["one_sided"]:
        warnings.append(f"{ONE_SIDED_WARNING} Label whole days, as `urban label` draws them.")
    if label_count := scores["unmatched_labels"]:
        warnings.append(
            f"{label_count:,} labels name a moment at which that person has no stay, and are not "
            "used. If they are many, check their ids and `labels.timezone`."
        )
    if label_count := scores["labels_against_anchors"]:
        warnings.append(
            f"{label_count:,} labels give another purpose to a stay at that person's home or "
            "workplace, and are used. If they are many, check `labels.timezone`: times with no "
            "offset are read as the city's."
        )
    if conflict_count:
        warnings.append(
            f"{conflict_count:,} stays have labels that disagree. The majority wins, and a tie is "
            "not used. The table label_conflicts lists them."
        )
    return warnings
