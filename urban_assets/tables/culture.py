"""Tables of cultural patterns, demand, supply and sites."""

from urban_assets.tables.table import (
    BOOLEAN,
    INTEGER,
    NUMBER,
    POSITION,
    TEXT,
    TIMESTAMP,
    USER_ID,
    VALID_POSITION_RULE,
    Column,
    Table,
)

PATTERN = {
    "pattern": Column(INTEGER, "The pattern, numbered from 1 by its leading category's name")
}
CATEGORY = {"category": Column(TEXT, "The kind of venue, as in the input or `categories.same_as`")}
VENUE = {"venue_id": Column(TEXT, "The venue, as spelled in the input"), **CATEGORY, **POSITION}
SIGMA = {"sigma_m": Column(NUMBER, "The Gaussian's standard deviation along each axis")}
VALID_PROBABILITY_RULE = "probability BETWEEN 0 AND 1"

FAN_VISITS = Table(
    "fan_visits",
    "A cultural fan's visit to a cultural venue",
    {**USER_ID, "time": Column(TIMESTAMP, "When it began"), **VENUE},
    rule=VALID_POSITION_RULE,
)

FAN_PLACES = Table(
    "fan_places",
    "A spot where a fan checked in or stayed, for any purpose",
    {
        **USER_ID,
        **POSITION,
        "visits": Column(INTEGER, "Their check-ins or stays there"),
        "cultural": Column(BOOLEAN, "Whether those were cultural"),
    },
    rule="visits >= 1",
)

CULTURAL_VENUES = Table(
    "cultural_venues",
    "A cultural venue, from check-ins or from `venues/`",
    {
        **VENUE,
        "kind": Column(TEXT, "The built-in kind of place, such as `gym` or `library`"),
        "listed": Column(BOOLEAN, "Whether it is in `venues/`, which is taken as public"),
        "input_category": Column(TEXT, "Its category as spelled in the input"),
    },
    rule=VALID_POSITION_RULE,
)

CULTURE_SOURCE = Table(
    "culture_source",
    "The input that the city's cultural visits came from",
    {
        "source": Column(TEXT, "`checkins` or `signalling`"),
        "min_visits": Column(INTEGER, "The cultural visits that made a fan"),
        "fans": Column(INTEGER, "People with that many"),
        "visits": Column(INTEGER, "Their cultural visits"),
        "sample_weight": Column(
            NUMBER, "The fans that each stands for: 1, or more past `culture.fans.max_fans`"
        ),
    },
    rule="source IN ('checkins', 'signalling') AND visits >= fans * min_visits",
)

TLDA_PATTERNS = Table(
    "tlda_patterns",
    "A category in a pattern",
    {
        **PATTERN,
        **CATEGORY,
        "probability": Column(NUMBER, "Of the category, given the pattern"),
        "people": Column(INTEGER, "Fans with a visit to the category in this pattern"),
    },
    rule=VALID_PROBABILITY_RULE,
)

TLDA_TIMES = Table(
    "tlda_times",
    "A time slot in a pattern",
    {
        **PATTERN,
        "month": Column(INTEGER, "1 to 12; only months with visits"),
        "weekday": Column(INTEGER, "1 for Monday to 7 for Sunday"),
        "hour": Column(INTEGER, "0 to 23, local time"),
        "probability": Column(NUMBER, "Of the slot, given the pattern"),
        "pattern_share": Column(NUMBER, "Of the pattern, given the slot"),
    },
    rule=VALID_PROBABILITY_RULE,
)

USER_PATTERNS = Table(
    "user_patterns",
    "A cultural fan",
    {
        **USER_ID,
        **PATTERN,
        "probability": Column(NUMBER, "The share of their visits in that pattern, their main one"),
        "visits": Column(INTEGER, "Their cultural visits"),
    },
    rule=VALID_PROBABILITY_RULE,
)

USER_MIXTURES = Table(
    "user_mixtures",
    "A pattern's part in a fan's tastes",
    {**USER_ID, **PATTERN, "probability": Column(NUMBER, "Of the pattern, given the fan")},
    rule=VALID_PROBABILITY_RULE,
)

PATTERN_NAMES = Table(
    "pattern_names",
    "A pattern",
    {
        **PATTERN,
        "name": Column(TEXT, "Its main categories, and the time that sets it apart"),
        "share": Column(NUMBER, "Its share of the visits"),
        "fans": Column(INTEGER, "Fans whose main pattern it is"),
    },
    rule="name <> '' AND share BETWEEN 0 AND 1",
)

PATTERN_PROFILES = Table(
    "pattern_profiles",
    "A month, weekday or time of day in a pattern",
    {
        **PATTERN,
        "scale": Column(TEXT, "`month`, `weekday` or `time of day`"),
        "position": Column(INTEGER, "The period's place in its scale, from 1"),
        "period": Column(TEXT, "Its name, such as `Apr`, `Mon` or `evening`"),
        "share": Column(NUMBER, "Its share of the pattern's visits; each scale sums to 1"),
        "people": Column(INTEGER, "Fans with a visit in this period and pattern"),
    },
    rule="share BETWEEN 0 AND 1",
)

PATTERN_SCORES = Table(
    "pattern_scores",
    "A number of patterns that was tried",
    {
        "k": Column(INTEGER, "The number of patterns"),
        "tcv": Column(NUMBER, "Temporal coherence, as the paper defines it"),
        "cv": Column(NUMBER, "CV coherence of the categories"),
        "lda_cv": Column(NUMBER, "The same for plain LDA"),
        "score": Column(NUMBER, "What the number of patterns is chosen by; higher is better"),
        "chosen": Column(BOOLEAN, "Whether this is the city's number of patterns"),
    },
    rule="k >= 1",
)

CATEGORY_SIMILARITY = Table(
    "category_similarity",
    "A pair of categories",
    {
        **CATEGORY,
        "other": Column(TEXT, "The category that it is compared with"),
        "similarity": Column(NUMBER, "The cosine of their probabilities over the patterns"),
    },
    rule="similarity BETWEEN 0 AND 1",
)

POPTICS_CENTRES = Table(
    "poptics_centres",
    "A centre of a fan's activity",
    {
        **USER_ID,
        **POSITION,
        "radius_m": Column(NUMBER, "The root mean square distance of its check-ins, floored"),
        "visits": Column(INTEGER, "Check-ins or stays that belong to it"),
        "weight": Column(NUMBER, "Its share of the fan's everyday, non-cultural, activity"),
    },
    rule="radius_m > 0 AND weight BETWEEN 0 AND 1",
)

DEMAND_KERNELS = Table(
    "demand_kernels",
    "A fan's demand around one of their centres",
    {
        **USER_ID,
        **PATTERN,
        **POSITION,
        **SIGMA,
        "weight": Column(
            NUMBER, "The demand under the Gaussian. A fan's weights sum to `sample_weight`"
        ),
    },
    rule="sigma_m > 0 AND weight > 0",
)

SUPPLY_KERNELS = Table(
    "supply_kernels",
    "A venue's supply to a pattern",
    {
        **PATTERN,
        **VENUE,
        **SIGMA,
        "weight": Column(NUMBER, "How well its category suits the pattern, up to 1"),
        "visitors": Column(INTEGER, "Fans behind `sigma_m`; at 0 it is the pattern's usual width"),
    },
    rule="sigma_m > 0 AND weight > 0 AND weight <= 1",
)

DSR_GRIDS = Table(
    "dsr_grids",
    "A 400 m cell for a pattern",
    {
        **PATTERN,
        **POSITION,
        "demand": Column(NUMBER, "Fans per square kilometre"),
        "supply": Column(NUMBER, "Venues per square kilometre"),
        "dsr": Column(NUMBER, "Fans per venue, kept finite where both vanish"),
        "people": Column(NUMBER, "The effective number of fans behind the demand"),
        "unserved": Column(BOOLEAN, "Whether there is demand and next to no supply"),
        "low_evidence": Column(
            BOOLEAN, "Whether the demand is too thin for the ratio to mean much"
        ),
        "dsr_rank": Column(INTEGER, "From 1 for the pattern's highest ratio; null if low evidence"),
    },
    rule="demand >= 0 AND supply >= 0 AND isfinite(dsr)",
)

DSR_VALIDATION = Table(
    "dsr_validation",
    "A pattern's test of the ratio against travel distance",
    {
        **PATTERN,
        "fans": Column(INTEGER, "Fans tested, each on a grid made without them"),
        "correlation": Column(NUMBER, "Spearman's, of the ratio at their centres and their travel"),
        "null_low": Column(NUMBER, "Its 2.5th percentile with the centres shuffled"),
        "null_high": Column(NUMBER, "Its 97.5th percentile"),
        "p_value": Column(NUMBER, "The share of shuffles with a correlation as high"),
        "holds": Column(BOOLEAN, "Whether it is above `null_high`, and above zero beyond chance"),
        "pearson": Column(NUMBER, "The paper's figure: Pearson's correlation, on all fans' grid"),
    },
    rule="abs(correlation) <= 1 AND p_value BETWEEN 0 AND 1",
)

SITE_CELLS = Table(
    "site_cells",
    "A 400 m cell that is inhabited, or in which a pattern's site may go",
    {
        **POSITION,
        "is_inhabited": Column(BOOLEAN, "Whether the demand of fans nearby is spread over it"),
        "population": Column(NUMBER, "Its people in `population_cells`, unless from signalling"),
        "site_lon": Column(NUMBER, "Longitude of a site in it; null if none may go there"),
        "site_lat": Column(NUMBER, "Latitude of the same"),
        "site_visitors": Column(
            INTEGER, "The fans seen at that position, if it is known only from their visits"
        ),
    },
    rule=f"{VALID_POSITION_RULE} AND (is_inhabited OR site_lon IS NOT NULL)",
)

SITE_PRIORITIES = Table(
    "site_priorities",
    "A proposed site",
    {
        **PATTERN,
        "rank": Column(INTEGER, "From 1; each site is judged with the earlier ones built"),
        **POSITION,
        "gain": Column(NUMBER, "The unmet demand that it serves, in fans"),
        "people": Column(NUMBER, "The effective number of fans behind that gain"),
        "stability": Column(NUMBER, "The share of resamples of the fans with a site within reach"),
        "reach_m": Column(NUMBER, "The distance over which a venue's service fades"),
    },
    rule="gain > 0 AND isfinite(gain) AND stability BETWEEN 0 AND 1",
)
