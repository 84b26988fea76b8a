"""Searching an opponent's moves for a defender's failures."""

DEFAULT_BUDGET = 30_000
"""Calls of the defender for each start. It stands here so that ``--help`` can read it quickly."""
