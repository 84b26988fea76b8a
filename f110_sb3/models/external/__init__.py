"""Models that RL Zoo or a user's own script trained: what they need in order to act."""
