"""Adapters from the batch to Gymnasium, PettingZoo and SB3's VecEnv. ``driven`` is their base."""
