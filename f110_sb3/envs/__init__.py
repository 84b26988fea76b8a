"""Adapters from the arena to PettingZoo, Gymnasium and SB3, and rendering."""
