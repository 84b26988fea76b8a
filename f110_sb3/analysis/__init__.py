"""Failures once they are found: storing, replaying, shrinking and grouping them as cases."""
