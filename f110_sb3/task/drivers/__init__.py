"""Scripted drivers, and the machinery that puts any driver in a car."""
