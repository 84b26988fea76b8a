# The reference corridor: 2.5 m wide, closed at x = -4 and x = 55.
image: line_map.png
resolution: 0.05
origin: [-4.5, -1.75, 0.0]
negate: 0
occupied_thresh: 0.65
free_thresh: 0.196
annotations:
  start: spawn_1  # the spawn rule applies here, not at a random point
  finish_line: {start: [45.0, -1.25], end: [45.0, 1.25]}
  spawn_points:
    - {name: spawn_1, pose: [0.0, 0.0, 0.0]}
    - {name: spawn_2, pose: [1.8, 0.4, 0.0]}
