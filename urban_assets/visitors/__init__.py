"""Visitors, catchments of places, unusual hours and segments of residents."""
