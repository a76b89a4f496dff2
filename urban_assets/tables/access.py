"""Tables of access to facilities, and of proposed sites."""

from urban_assets.tables.table import (
    BOOLEAN,
    INTEGER,
    NUMBER,
    POSITION,
    TEXT,
    VALID_POSITION_RULE,
    Column,
    Table,
)

FACILITY = {"facility": Column(TEXT, "The kind of facility, as named under `facilities`")}

FACILITY_ACCESS = Table(
    "facility_access",
    "An inhabited cell, for a kind of facility",
    {
        **FACILITY,
        **POSITION,
        "zone_id": Column(TEXT, "Its zone, if any"),
        "population": Column(NUMBER, "Its people, as in `population_cells`"),
        "travel_minutes": Column(NUMBER, "To the nearest facility; null if none can be reached"),
        "venue_id": Column(TEXT, "That facility"),
        "catchment_score": Column(
            NUMBER, "Capacity within the target for each 1,000 people who share it"
        ),
        "planned_travel_minutes": Column(NUMBER, "`travel_minutes` with the proposed sites built"),
        "demand": Column(NUMBER, "`population` weighted by observed use; null with no visits"),
        "demand_score": Column(NUMBER, "`catchment_score` for `demand`, with the fitted decay"),
        "nearby_visitors": Column(NUMBER, "The visitors behind `demand`, weighted by distance"),
        "people": Column(INTEGER, "The people seen in it, if `population` is from signalling"),
    },
    rule=f"{VALID_POSITION_RULE} AND population > 0 AND coalesce(travel_minutes, 0) >= 0",
)

FACILITY_SITES = Table(
    "facility_sites",
    "A proposed site",
    {
        **FACILITY,
        "rank": Column(INTEGER, "The order in which to build, from 1"),
        **POSITION,
        "added_population": Column(
            NUMBER, "People newly within the target, once the earlier ranks are built"
        ),
        "served_population": Column(NUMBER, "People for whom it is the nearest, with all built"),
        "saved_minutes": Column(NUMBER, "What they save on average, of those who had a route"),
        "street": Column(TEXT, "The nearest named street, if any"),
        "neighbourhood": Column(TEXT, "The nearest named place, if any"),
        "zone_id": Column(TEXT, "Its zone, if any"),
        "candidate_id": Column(TEXT, "Its id in `candidates/`, if it is from there"),
        "served_places": Column(TEXT, "Up to three places or zones that hold a tenth of them each"),
        "description": Column(TEXT, "Where it is and whom it serves, in an English sentence"),
        "people": Column(INTEGER, "The people seen behind `served_population`, as for a cell"),
    },
    rule=f"{VALID_POSITION_RULE} AND rank >= 1 AND added_population >= 0",
)

FACILITY_CURVE = Table(
    "facility_curve",
    "A number of new sites, from none to twice `site_count`",
    {
        **FACILITY,
        "site_count": Column(INTEGER, "The first sites by rank, and then the next best"),
        "added_population": Column(NUMBER, "People newly within the target"),
        "mean_travel_minutes": Column(NUMBER, "To the nearest facility, of those who have a route"),
    },
    rule="site_count >= 0 AND added_population >= 0",
)

FACILITY_VENUES = Table(
    "facility_venues",
    "An existing venue that counts as a kind of facility",
    {
        **FACILITY,
        "venue_id": Column(TEXT, "The venue, as in `venues`"),
        "name": Column(TEXT, "Its name, if given"),
        "category": Column(TEXT, "Its class, as spelled in the input"),
        **POSITION,
        "capacity": Column(NUMBER, "As given, or else the median of the others, or else 1"),
    },
    rule=f"{VALID_POSITION_RULE} AND capacity >= 0",
)

FACILITY_SUMMARY = Table(
    "facility_summary",
    "A kind of facility: its method and its totals",
    {
        **FACILITY,
        "travel_mode": Column(TEXT, "`walk`, `bike` or `drive`"),
        "travel_model": Column(TEXT, "`streets`, or `straight_line` in a city with no streets"),
        "max_travel_minutes": Column(NUMBER, "The target"),
        "objective": Column(TEXT, "`coverage`, `travel` or `worst_served`"),
        "demand": Column(TEXT, "Whom the sites were chosen for: `residents` or `users`"),
        "population_source": Column(TEXT, "The `source` of `population_cells`"),
        "venue_count": Column(INTEGER, "Existing facilities"),
        "has_capacity": Column(BOOLEAN, "Whether any of them has a capacity in the input"),
        "population": Column(NUMBER, "All people"),
        "covered_population": Column(NUMBER, "Those within the target"),
        "unreachable_population": Column(NUMBER, "Those with no route to any facility"),
        "candidate_count": Column(INTEGER, "The positions that the sites were chosen among"),
        "optimum_share": Column(
            NUMBER, "The sites gain at least this share of the most that any of those could"
        ),
        "added_population_bound": Column(
            NUMBER, "No such set of sites adds more people; for the coverage of residents only"
        ),
        "usage_source": Column(TEXT, "`checkins` or `signalling`, if either shows enough visitors"),
        "visitor_count": Column(INTEGER, "The people seen to visit these facilities"),
        "half_life_minutes": Column(
            NUMBER, "The extra travel time that halves the odds of choosing a facility"
        ),
    },
    rule="covered_population <= population * 1.000001",
)

OUTPUT_TABLES = FACILITY_ACCESS, FACILITY_SITES, FACILITY_CURVE, FACILITY_VENUES, FACILITY_SUMMARY
