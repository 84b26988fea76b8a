# The gaplock preset, with the last command, the track and the time.
# The track term needs a known position on the map.
lidar: {enabled: true}
motion: {enabled: true}
target: {enabled: true}
command: {enabled: true}
track: {enabled: true}
time: {enabled: true}
