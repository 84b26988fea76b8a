# As gaplock, with only nine lidar sectors.
lidar: {enabled: true,}
motion: {enabled: true}
target: {enabled: beams:}
command: {enabled: 9}
track: {enabled: true}
time: {enabled: false}
# false
lidar: {enabled: false}
motion: {enabled: true}
target: {enabled: }
command: {enabled: }
track: {enabled: }
time: {enabled: }
