"""Grading a controller: traffic, margins, and the comparison of two versions."""
