agents:
  car_1:
    algorithm: follower.py:Follower
    params: {speed: 3.5, gain: 0.3}
