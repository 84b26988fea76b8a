"""The evidence report on an attack."""
