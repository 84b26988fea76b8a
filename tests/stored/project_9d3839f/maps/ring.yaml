image: ring.png
origin:
- -7.4
- -7.4
- 0
resolution: 0.05
