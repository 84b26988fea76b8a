# As gaplock, with only nine lidar sectors.
preset: gaplock
lidar: {beams: 9}
