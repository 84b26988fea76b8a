# An attacker for tracks of many widths, trained on generated ones alone.
includes: [steady_ppo.yaml]
experiment:
  name: gaplock_general
  timesteps: 7_000_000
environment:
  map:
    generate: {count: 160, seed: 0, width: [1.4, 2.7]}
    holdout: 0.2
training:
  eval_every: 350_000
  eval_episodes: 400
agents:
  car_0:
    params:
      hidden_dims: [128, 128]
      normalize: true
      n_steps: 64
      batch_size: 2048
      n_epochs: 6
      ent_coef: 0.01
      gamma: 0.995  # a shorter horizon prefers a gamble now to a sure win a few seconds later
  car_1:
    algorithm: ftg
curriculum:
  # Narrow tracks are easier, and a policy that meets them first never finds the wide attack.
  - name: wide tracks
    overrides:
      environment.map.generate: {count: 40, width: [2.3, 2.7]}
    until_success: 0.6
  # With no until_success, this stage lasts. Evaluation uses the plain task above.
  - name: strict wins at every width
    overrides:
      environment.survive_time: 1.0
      agents.car_0.reward:
        terminal: {self_crash: -5, collision: -5, idle_stop: -5}
        forcing: {pinch_pockets: {weight: 0.03}, turn: {weight: 0.02}}
