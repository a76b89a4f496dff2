"""Cultural patterns, centres, grids, access and sites for DataFrames, by the assets' own code."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
from threadpoolctl import threadpool_limits

from urban_assets.culture import frames, pattern_tables, workflow
from urban_assets.culture.access import AccessModel, estimate_reach
from urban_assets.culture.corpus import Corpus
from urban_assets.culture.fans import find_city_centre
from urban_assets.culture.frames import REQUIRED
from urban_assets.culture.patterns import fit_patterns
from urban_assets.culture.venues import is_in_city
from urban_assets.errors import UserError
from urban_assets.ingest.categories import classify_categories
from urban_assets.mobility.frames import require_columns
from urban_assets.settings.categories import CategorySettings
from urban_assets.settings.culture import (
    CentreSettings,
    FanSettings,
    GridSettings,
    PatternSettings,
    SiteSettings,
)
from urban_assets.tables import culture as tables
from urban_assets.tables.inputs import RAW_CHECKINS
from urban_assets.tables.places import VENUES
from urban_resources.cluster import Cluster

__all__ = [
    "TLDA",
    "Kernels",
    "compute_access",
    "compute_dsr_grids",
    "estimate_kernels",
    "find_activity_centres",
    "rank_sites",
]

_FANS, _PATTERNS, _CENTRES = FanSettings(), PatternSettings(), CentreSettings()
_GRID, _SITES = GridSettings(), SiteSettings()


@dataclass(eq=False, kw_only=True)
class TLDA:
    """Temporal latent Dirichlet allocation: who visits which categories of venue, and when.

    The estimator follows scikit-learn's conventions. Its defaults select cultural check-ins and
    fans as `urban run` does, and give the same tables.

    Args:
        min_k: The smallest number of patterns to try. Set it to `max_k` to fix the number.
        max_k: The largest number of patterns to try, at most 15.
        time_weight: The weight of a visit's time relative to its category, from 0 (plain LDA) to 1.
        sweeps: The number of Gibbs sweeps for each number of patterns.
        criterion: What selects the number of patterns: `"prediction"` of a fan's other venues, or
            the highest temporal coherence, `"tcv"`, as in the paper.
        alpha: The Dirichlet prior of a fan's mixture. By default, it is learned for each pattern.
        beta: The pseudo-count of each category in each pattern.
        gamma: Each pattern's total pseudo-count over times, distributed as all visits are.
        tau: The exponent of each association in temporal coherence.
        window_size: The number of consecutive visits of a fan that co-occur, in coherence.
        categories: The categories to model, in which `*` matches any text: `["*"]` selects all.
            By default, the built-in cultural categories.
        min_checkins: The number of check-ins in those categories that makes a user a fan.
        max_fans: The size of the fixed sample that stands for all fans if there are more.
        seed: The random seed. The number of patterns does not depend on it.
        thread_count: The number of chains that run at once. By default, one per core.

    Attributes:
        k_: The number of patterns.
        names_: `pattern_names`: each pattern's name, share of visits and fan count.
        patterns_: `tlda_patterns`: the probability of each category in each pattern.
        times_: `tlda_times`: the probability of each month, weekday and hour in each pattern.
        profiles_: `pattern_profiles`: each pattern's visits by month, weekday and time of day.
        user_patterns_: `user_patterns`: each fan's main pattern.
        user_mixtures_: `user_mixtures`: each fan's probability of each pattern.
        scores_: `pattern_scores`: the selection score and coherences for each number tried.
        similarity_: `category_similarity`: the cosine similarity of each pair of categories.
        visits_: `fan_visits`: the check-ins that were modelled.
        locations_: `fan_places`: the fans' check-in counts by position, in any category.
        venues_: `cultural_venues`: the venues in the modelled categories.

    Example:
        >>> import pandas as pd
        >>> days = pd.DataFrame({"time": pd.date_range("2024-04-01 07:00", periods=21)})
        >>> users = pd.DataFrame({"user_id": range(6), "category": ["Gym"] * 4 + ["Museum"] * 2})
        >>> checkins = users.merge(days, how="cross").assign(lon=116.4, lat=39.9)
        >>> model = TLDA(min_k=2, max_k=2).fit(checkins, timezone="Asia/Shanghai")
        >>> model.names_[["pattern", "name", "fans"]]
           pattern              name  fans
        0        1     Gym, mornings     4
        1        2  Museum, mornings     2
    """

    min_k: int = _PATTERNS.min_k
    max_k: int = _PATTERNS.max_k
    time_weight: float = _PATTERNS.time_weight
    sweeps: int = _PATTERNS.sweeps
    criterion: str = _PATTERNS.criterion
    alpha: float | None = _PATTERNS.alpha
    beta: float = _PATTERNS.beta
    gamma: float = _PATTERNS.gamma
    tau: float = _PATTERNS.tau
    window_size: int = _PATTERNS.window_size
    categories: Collection[str] | None = None
    min_checkins: int = _FANS.min_checkins
    max_fans: int = _FANS.max_fans
    seed: int = 0
    thread_count: int | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the constructor's parameters.

        Args:
            deep: Accepted for scikit-learn. It has no effect.

        Returns:
            The value of each parameter, by name.
        """
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **parameters: Any) -> Self:
        """Set the constructor's parameters.

        Args:
            **parameters: The new values, by name.

        Returns:
            The estimator.
        """
        if unknown_names := parameters.keys() - self.get_params().keys():
            raise ValueError(f"TLDA has no parameters named: {', '.join(sorted(unknown_names))}.")
        vars(self).update(parameters)
        return self

    def fit(self, checkins: pd.DataFrame, timezone: str) -> Self:
        """Select the fans and the number of patterns, and estimate the patterns.

        Args:
            checkins: Rows of `user_id`, `time`, `category`, `lon` and `lat` (degrees), and
                optionally `venue_id`, in any order. Duplicates and rows with no position are
                dropped. In the results, `user_id` keeps its type, and `venue_id` is text.
            timezone: The city's IANA time zone, which defines the hours and applies to naive times.

        Returns:
            The fitted estimator.

        Raises:
            UserError: A column is missing or invalid, or there are fewer than `min_k` fans.
            ValueError: A constructor parameter is out of range.
        """
        parameters = self.get_params()
        settings = PatternSettings(**{key: parameters[key] for key in PatternSettings.model_fields})
        rows = frames.parse_checkins(checkins, timezone)[list(RAW_CHECKINS.columns)]
        results = workflow.build_fan_tables(
            pa.Table.from_pandas(rows, RAW_CHECKINS.schema, preserve_index=False),
            None,
            workflow.conform_rows(VENUES, None),
            _build_category_settings(self.categories),
            FanSettings(source="checkins", min_checkins=self.min_checkins, max_fans=self.max_fans),
            timezone,
        )
        visits = results["fan_visits"]
        if (fan_count := visits.user_id.nunique()) < settings.min_k:
            raise UserError(
                f"Only {fan_count} users have `min_checkins`={self.min_checkins} check-ins in the "
                f"modelled categories, which is fewer than `min_k`={self.min_k}. Lower either one, "
                'or pass `categories=["*"]` to model all categories.'
            )
        corpus, cluster = Corpus.from_visits(visits, timezone), Cluster(self.thread_count)
        with threadpool_limits(1, "blas"):
            fit = fit_patterns(corpus, settings, self.seed, cluster.map, self.min_checkins)
            self._tables = results | workflow.tabulate_fit(fit)
        self._model, self._categories, self._timezone = fit.model, corpus.categories, timezone
        self.k_ = fit.model.k
        results = {
            name: frames.restore_user_ids(table, checkins["user_id"]).copy()
            for name, table in self._tables.items()
        }
        self.patterns_ = results["tlda_patterns"]
        self.times_ = results["tlda_times"]
        self.user_patterns_ = results["user_patterns"]
        self.user_mixtures_ = results["user_mixtures"]
        self.names_ = results["pattern_names"]
        self.profiles_ = results["pattern_profiles"]
        self.scores_ = results["pattern_scores"]
        self.similarity_ = results["category_similarity"]
        self.visits_ = results["fan_visits"]
        self.locations_ = results["fan_places"]
        self.venues_ = results["cultural_venues"]
        return self

    def transform(self, checkins: pd.DataFrame) -> pd.DataFrame:
        """Infer the mixtures of any users, with the patterns held fixed.

        Args:
            checkins: As for `fit`. Rows outside the fitted categories or the city are ignored.

        Returns:
            Rows of `user_id`, `pattern` and `probability`, as in `user_mixtures`, for each user
            with at least one remaining check-in.
        """
        city_centre = find_city_centre(self._get_tables()["fan_visits"])
        visits = frames.parse_checkins(checkins, self._timezone)
        visits = visits[visits.category.isin(self._categories) & is_in_city(visits, city_centre)]
        corpus = Corpus.from_visits(visits, self._timezone, self._categories)
        with threadpool_limits(1, "blas"):
            rows = pattern_tables.build_mixture_table(
                corpus.user_ids, self._model.infer_mixtures(corpus)
            )
        rows = workflow.conform_rows(tables.USER_MIXTURES, rows)
        return frames.restore_user_ids(rows, checkins["user_id"])

    def fit_transform(self, checkins: pd.DataFrame, timezone: str) -> pd.DataFrame:
        """Call `fit` and then `transform` on the same check-ins.

        Args:
            checkins: As for `fit`.
            timezone: As for `fit`.

        Returns:
            The result of `transform`.
        """
        return self.fit(checkins, timezone).transform(checkins)

    def _get_tables(self) -> workflow.Frames:
        if not hasattr(self, "k_"):
            raise UserError("This TLDA is not fitted. Call `fit` first.")
        return self._tables


class Kernels(NamedTuple):
    """The result of `estimate_kernels`.

    Attributes:
        demand: `demand_kernels`: a Gaussian at each fan's centres, weighted in fans.
        supply: `supply_kernels`: a Gaussian at each venue, for each pattern that it serves.
        validation: `dsr_validation`: whether fans travel farther where the ratio is high.
    """

    demand: pd.DataFrame
    supply: pd.DataFrame
    validation: pd.DataFrame


def find_activity_centres(
    locations: pd.DataFrame,
    *,
    eta: float = _CENTRES.eta,
    min_kept_share: float = _CENTRES.min_kept_share,
    min_radius_m: float = _CENTRES.min_radius_m,
) -> pd.DataFrame:
    """Cluster each user's locations into activity centres, by POPTICS.

    Args:
        locations: Check-ins, stays or `TLDA.locations_`: rows of `user_id`, `lon` and `lat`
            (degrees). A row counts `visits` times, by default once. It is cultural if the boolean
            `cultural` is true, or without that column, if its `category` is cultural. Rows with no
            position are dropped, and so are duplicate rows if there is a `time` column.
        eta: The share of a user's visits that a centre needs.
        min_kept_share: The smallest share of a user's visits that their centres hold together.
        min_radius_m: The lower bound on the reachability threshold and on a radius, in metres.

    Returns:
        Rows of `poptics_centres`: `user_id`, `lon`, `lat`, `radius_m`, `visits`, and `weight`,
        which is the centre's share of the user's non-cultural visits.

    Example:
        >>> import pandas as pd
        >>> locations = pd.DataFrame({"user_id": 7, "lon": [116.3] * 6 + [116.5] * 2, "lat": 39.9})
        >>> find_activity_centres(locations)
           user_id    lon   lat  radius_m  visits  weight
        0        7  116.3  39.9     400.0       6    0.75
        1        7  116.5  39.9     400.0       2    0.25
    """
    settings = CentreSettings(eta=eta, min_kept_share=min_kept_share, min_radius_m=min_radius_m)
    require_columns(locations, ["user_id", "lon", "lat"], "locations")
    rows = frames.drop_unlocated_rows(locations, "locations")
    if "time" in rows:
        rows = rows.drop_duplicates(rows.columns.intersection(list(RAW_CHECKINS.columns)))
    is_cultural = False
    if "category" in rows and "cultural" not in rows:
        is_cultural = classify_categories(rows["category"], CategorySettings()).cultural.to_numpy()
    defaults = {"user_id": REQUIRED, "visits": 1, "cultural": is_cultural}
    rows = frames.parse_points(rows, "locations", defaults).astype({"cultural": bool})
    if (rows.visits % 1).any():
        raise UserError("`visits` must be an integer in every row of `locations`.")
    centres = workflow.build_centre_tables(rows, settings)["poptics_centres"]
    return frames.restore_user_ids(centres, locations["user_id"])


def estimate_kernels(
    model: TLDA, centres: pd.DataFrame | None = None, *, cell_m: float = _GRID.cell_m
) -> Kernels:
    """Represent each fan's demand and each venue's supply as Gaussians as wide as their trips.

    Args:
        model: A fitted `TLDA`.
        centres: Where the fans' trips start: rows of `user_id`, `lon` and `lat` (degrees), and
            optionally `weight` and `radius_m`. Other users are ignored. By default,
            `find_activity_centres(model.locations_)`.
        cell_m: The smallest standard deviation, and the validation's cell size, in metres.

    Returns:
        The tuple `(demand, supply, validation)`.

    Example:
        >>> import pandas as pd
        >>> days = pd.DataFrame({"time": pd.date_range("2024-04-01 07:00", periods=21)})
        >>> homes = pd.DataFrame({"user_id": [1, 2], "lon": 116.4, "lat": [39.91, 39.92]})
        >>> checkins = homes.merge(days, how="cross").assign(category="Gym", lat=39.9)
        >>> model = TLDA(min_k=1, max_k=1).fit(checkins, timezone="Asia/Shanghai")
        >>> sorted(estimate_kernels(model, homes).demand.sigma_m.round().tolist())
        [1112.0, 2224.0]
    """
    cell_m, fitted = GridSettings(cell_m=cell_m).cell_m, model._get_tables()
    if centres is None:
        centres = find_activity_centres(model.locations_)
    rows = frames.parse_points(
        centres, "centres", {"user_id": REQUIRED, "weight": 1, "radius_m": cell_m}
    )
    rows = rows[rows.user_id.isin(fitted["user_patterns"].user_id)]
    names = "fan_visits", "cultural_venues", "tlda_patterns", "user_patterns"
    visits, venues, patterns, fans = (fitted[name] for name in names)
    sample_weight = fitted["culture_source"].sample_weight.item()
    with threadpool_limits(1, "blas"):
        results = workflow.build_kernel_tables(
            visits, venues, patterns, fans, rows, cell_m, model.seed, sample_weight
        )
    demand, supply, validation = (results[table.name] for table in workflow.KERNEL_TABLES)
    return Kernels(frames.restore_user_ids(demand, centres["user_id"]), supply, validation)


def compute_dsr_grids(
    demand: pd.DataFrame,
    supply: pd.DataFrame,
    *,
    cell_m: float = _GRID.cell_m,
    min_people: float = _GRID.min_people,
) -> pd.DataFrame:
    """Sum the demand and supply kernels on a square grid, and compute the demand-supply ratio.

    Args:
        demand: Gaussians with `lon` and `lat` (degrees) and `sigma_m` (metres). `weight` and
            `pattern` default to 1. Without `user_id`, each row is a different person.
        supply: Gaussians with the same columns, and a `weight` of at most 1. Without `pattern`,
            each row serves every pattern.
        cell_m: The side of a cell, in metres.
        min_people: The effective number of people below which a cell is `low_evidence`.

    Returns:
        Rows of `dsr_grids`: `pattern`, the cell centre's `lon` and `lat`, `demand` and `supply`
        (per km²), `dsr`, `people`, `unserved`, `low_evidence` and `dsr_rank`. Nearly empty cells
        are omitted.

    Example:
        >>> import pandas as pd
        >>> demand = pd.DataFrame({"lon": [116.4] * 8, "lat": 39.9, "sigma_m": 800})
        >>> cells = compute_dsr_grids(demand, supply=demand.head(2))
        >>> float(cells.dsr.max().round(2))
        4.0
    """
    settings = GridSettings(cell_m=cell_m, min_people=min_people)
    demand, supply = frames.parse_kernels(demand, supply)
    with threadpool_limits(1, "blas"):
        return workflow.build_grid_tables(demand[demand.weight > 0], supply, settings)["dsr_grids"]


def compute_access(
    demand: pd.DataFrame, supply: pd.DataFrame, *, reach_m: float | None = _SITES.reach_m
) -> pd.DataFrame:
    """Measure how well each demand point is served by the best venue of its pattern.

    A venue at straight-line distance d gives a service level of `weight * exp(-d² / 2 reach_m²)`.

    Args:
        demand: As for `compute_dsr_grids`, but without the need for `sigma_m`.
        supply: Likewise.
        reach_m: The distance at which service falls to 61%, in metres. By default, each pattern's
            median distance to the nearest venue of weight 1, limited to between 800 and 5,000.

    Returns:
        `demand`, with `service` (0 to 1), `unmet` (`weight * (1 - service)`) and `reach_m`.

    Example:
        >>> import pandas as pd
        >>> homes = pd.DataFrame({"lon": 116.4, "lat": [39.9, 39.909, 40.0]})
        >>> compute_access(homes, supply=homes.head(1), reach_m=1000).service.round(2).tolist()
        [1.0, 0.61, 0.0]
    """
    reach_m = SiteSettings(reach_m=reach_m).reach_m
    rows, supply = frames.parse_kernels(demand, supply, default_sigma_m=_GRID.cell_m)
    service, reaches_m = np.zeros(len(rows)), np.zeros(len(rows))
    for grid, points, venues in workflow.split_by_pattern(rows, supply, _GRID.cell_m):
        # The default reach is a weighted median, which is undefined if all weights are 0.
        points = points if points.weight.any() else points.assign(weight=1.0)
        access = AccessModel(
            *grid.project_points(points), reach_m or estimate_reach(grid, points, venues)
        )
        service[points.index] = access.compute_venue_service(grid, venues)
        reaches_m[points.index] = access.reach_m
    unmet = rows.weight.to_numpy() * (1 - service)
    return demand.assign(service=service, unmet=unmet, reach_m=reaches_m)


def rank_sites(
    demand: pd.DataFrame,
    supply: pd.DataFrame,
    *,
    count: int = _SITES.count,
    min_fans: float = _SITES.min_fans,
    locations: pd.DataFrame | None = None,
    land: shapely.Geometry | None = None,
    candidates: pd.DataFrame | None = None,
    population: pd.DataFrame | None = None,
    reach_m: float | None = _SITES.reach_m,
    cell_m: float = _GRID.cell_m,
    seed: int = 0,
) -> pd.DataFrame:
    """Select, for each pattern, the new sites that would serve the most unmet demand.

    With none of `locations`, `land` and `population`, demand stays at its points. Otherwise it is
    spread over the cells that they show to be inhabited, more widely where fans are sparse.

    Args:
        demand: As for `compute_access`.
        supply: The existing venues, as for `compute_access`. It may have no rows.
        count: The largest number of sites for each pattern.
        min_fans: The effective number of people on which a site's gain must rest.
        locations: Where the fans were seen, such as `TLDA.locations_`: rows of `user_id`, `lon` and
            `lat`. With no `land`, sites go only where at least two fans were seen.
        land: A shapely polygon or multipolygon, in degrees, within which the sites must lie.
        candidates: Rows of `lon` and `lat`, which are then the only possible sites.
        population: Rows of `lon`, `lat` and `population`, to which the demand is weighted.
        reach_m: As for `compute_access`.
        cell_m: The spacing of candidate sites, in metres.
        seed: The seed of the bootstrap resamples behind `stability`.

    Returns:
        Rows of `site_priorities`: `pattern`, `rank`, `lon`, `lat`, `gain` (the demand served,
        given the higher-ranked sites), `people`, `stability` and `reach_m`.

    Example:
        >>> import pandas as pd
        >>> homes = pd.DataFrame({"lon": [116.4] * 9 + [116.5] * 5, "lat": 39.9})
        >>> rank_sites(homes, supply=homes.head(1), count=1, reach_m=2000)[["lon", "gain"]].round(1)
             lon  gain
        0  116.5   5.0
    """
    settings = SiteSettings(count=count, min_fans=min_fans, reach_m=reach_m)
    cell_m = GridSettings(cell_m=cell_m).cell_m
    demand, supply = frames.parse_kernels(demand, supply, default_sigma_m=cell_m)
    fan_places = workflow.conform_rows(tables.FAN_PLACES, None)
    if locations is not None:
        fan_places = frames.parse_points(locations, "locations", {"user_id": REQUIRED})
    inputs = fan_places, frames.parse_geography(land, candidates, population), settings
    with threadpool_limits(1, "blas"):
        sites = workflow.build_site_tables(demand[demand.weight > 0], supply, *inputs, cell_m, seed)
    return sites["site_priorities"]


def _build_category_settings(categories: Collection[str] | None) -> CategorySettings:
    if categories is None:
        return CategorySettings()
    names = [categories] if isinstance(categories, str) else map(str, categories)
    return CategorySettings(cultural={"*": False} | dict.fromkeys(names, True))
