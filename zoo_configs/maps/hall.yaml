# A race hall: a 20 m square, 1.5 to 1.9 m between the walls. The default track for grading.
image: hall.png
resolution: 0.05
origin: [-11.0, -11.0, 0.0]
negate: 0
occupied_thresh: 0.65
free_thresh: 0.196
