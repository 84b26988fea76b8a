# For `tune --against`: the scripted defender's own parameters.
trials: 100
parameters:
  tuned.params.speed: {low: 2.5, high: 4.5}
  tuned.params.fov: {low: 2.0, high: 4.2}
  tuned.params.safety_radius: {low: 0.1, high: 0.8}
  tuned.params.steering_gain: {low: 0.2, high: 1.0}
  tuned.params.corner_factor: {low: 0.2, high: 1.0}
  tuned.params.corner_steer: {low: 0.05, high: 0.35}
  tuned.params.min_range: {low: 0.5, high: 3.0}
