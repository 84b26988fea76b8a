"""Judging an episode: the kinds of failure, the strict win, and the opponent's conduct."""
