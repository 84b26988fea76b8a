"""SB3 callbacks, installed as ``f110_sb3.callbacks``."""
