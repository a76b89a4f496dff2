"""Weights, linked trips, flows, zone indicators and their intervals."""
