"""The asset graph. Each module is one asset group."""

import warnings

import dagster as dg

from urban_assets.planner.graph import AssetGraph

with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
    from urban_assets.defs.assets import (
        access,
        activity,
        culture,
        geography,
        indicators,
        inputs,
        mobility,
        places,
        publish,
        segments,
        surveys,
        travel,
        visitors,
    )

    ASSETS = [
        asset
        for module in (
            *(inputs, places, geography, surveys, mobility, activity, travel, indicators),
            *(segments, visitors, culture, access, publish),
        )
        for asset in dg.load_assets_from_modules([module], module.__name__.rpartition(".")[2])
        if isinstance(asset, dg.AssetsDefinition)
    ]

ASSET_GRAPH = AssetGraph(ASSETS)
