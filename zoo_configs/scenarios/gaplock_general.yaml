# An attacker for tracks of any width, trained on generated ones alone.
experiment:
  name: gaplock_general
  timesteps: 8_000_000
environment:
  map:
    generate: {count: 160, seed: 0, width: [1.4, 3.0]}
    holdout: 0.2
training:
  eval_every: 400_000
  eval_episodes: 500
agents:
  car_0:
    preset: ppo_gaplock
    params: {hidden_dims: [128, 128], batch_size: 2048, n_epochs: 6}
  car_1:
    algorithm: ftg
curriculum:
  # With no until_success, this stage lasts. Evaluation uses the plain task above.
  - name: strict wins in varied conditions
    overrides:
      environment.survive_time: 1.0
      environment.randomize: {friction: [0.9, 1.15], latency: [0.0, 0.01], lidar_noise: [0.0, 0.03]}
      agents.car_1.randomize: {speed: [2.8, 3.2]}
