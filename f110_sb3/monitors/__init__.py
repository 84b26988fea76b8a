"""Judging an episode: the kinds of failure, and the strict win."""
