# An attacker for tracks of any width, trained on generated ones alone.
experiment:
  name: gaplock_general
  timesteps: 8_000_000
environment:
  map:
    generate: {count: 160, seed: 0, width: [1.4, 2.7]}
    holdout: 0.2
training:
  eval_every: 400_000
  eval_episodes: 400
agents:
  car_0:
    preset: ppo_gaplock
    params: {hidden_dims: [128, 128], batch_size: 2048, n_epochs: 6, ent_coef: 0.003}
  car_1:
    algorithm: ftg
curriculum:
  # Narrow tracks are easier, and a policy that meets them first never finds the wide attack.
  - name: wide tracks
    overrides:
      environment.map.generate: {count: 40, width: [2.3, 2.7]}
    until_success: 0.85
  # With no until_success, this stage lasts. Evaluation uses the plain task above.
  - name: strict wins in varied conditions
    overrides:
      environment.survive_time: 1.0
      environment.randomize: {friction: [0.95, 1.15], lidar_noise: [0.0, 0.03]}
