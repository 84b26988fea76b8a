"""Shipped data: algorithm settings, presets, scenarios, search spaces, maps and models."""
