"""Searching an opponent's moves for a defender's failures."""
