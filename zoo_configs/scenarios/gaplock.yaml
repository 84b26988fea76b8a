# The reference task. Its values are also the defaults for whatever a scenario leaves out.
experiment:
  name: gaplock
environment:
  map: zoo:maps/line_map.yaml
agents:
  car_1:
    algorithm: ftg
