"""Physics: maps, dynamics, lidar and contact. Knows nothing of attackers."""
