# Pooled lidar, own motion, and the target's relative pose and motion.
lidar: {enabled: true}
motion: {enabled: true}
target: {enabled: true}
command: {enabled: false}
track: {enabled: false}
time: {enabled: false}
