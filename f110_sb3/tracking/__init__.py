"""One stream of metrics, and the places that it goes."""
