"""Failures once they are found: storing them as cases, replaying, shrinking and explaining them."""
