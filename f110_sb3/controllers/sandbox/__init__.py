"""Giving each episode's controller what a fresh process would: its own modules, RNGs and clock."""
