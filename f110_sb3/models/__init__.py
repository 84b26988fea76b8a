"""Building SB3 models from a scenario, and saving and opening their zips."""
