"""Stored failures: cases, their shrinking and escapes, and replaying them."""
