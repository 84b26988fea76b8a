agents:
  car_1:
    algorithm: lane_node.py:LaneNode
    params: {cruise: 3.0}
    lidar: {beams: 180}
