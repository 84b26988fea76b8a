# Racing in a car whose tyres let go. It cannot use 8 m/s, and its steering is too slow for 20 Hz.
includes: [racing.yaml]
experiment:
  name: racing_real
environment:
  vehicle_params: {preset: f110_real}
  action_repeat: 10
agents:
  car_0:
    params: {normalize: true, learning_rate: lin_2e-3, n_epochs: 5, gamma: 0.98, gae_lambda: 0.9}
    action: {max_speed: 6.0}
