"""Playing episodes into trajectories, and showing them: frames, videos and bags."""
