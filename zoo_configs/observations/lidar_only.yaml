# Nothing about the target but what the lidar sees.
lidar: {enabled: true}
motion: {enabled: true}
target: {enabled: false}
command: {enabled: false}
track: {enabled: false}
time: {enabled: false}
