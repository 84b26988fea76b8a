"""Whoever drives a car: the contract, our own drivers, and other people's controllers."""
