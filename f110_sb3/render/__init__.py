"""Trajectories, and the frames, videos and bags made from them."""
