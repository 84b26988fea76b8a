includes:
- harden
experiment:
  name: mine
environment:
  map: maps/ring.yaml
agents:
  car_1:
    algorithm: plugins.py:OneCarFollower
    observation:
      lidar:
        beams: 6
