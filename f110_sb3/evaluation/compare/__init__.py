"""Comparing run folders: seeds grouped, curves with intervals, and a table on unseen episodes."""
