"""Copying a user's objects to plain data and back, without pickling."""
