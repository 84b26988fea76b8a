"""Saving users' objects as plain data, and restoring them."""
