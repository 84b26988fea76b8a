# Two AgileX LIMOs, which are half the size and top out at 1 m/s, on tracks narrowed to match.
includes: [steady_ppo.yaml]
experiment:
  name: limo
  timesteps: 5_000_000
environment:
  map: {generate: {count: 20, width: [1.4, 1.5]}}
  vehicle_params: {preset: limo}
  action_repeat: 20
  max_steps: 4000
training:
  eval_every: 250_000
agents:
  car_0:
    params:
      normalize: true
      learning_rate: lin_2e-3
      n_epochs: 5
      gamma: 0.985
      gae_lambda: 0.92
      ent_coef: 0.005
    spawn: {ahead: [0.7, 1.5], lateral: [-0.4, 0.4]}
    reward:
      preset: gaplock_full
      overrides:
        pressure: {distance_threshold: 1.0, min_speed: 0.2, bonus: 0.01, streak_bonus: 0.005}
        distance: {near_distance: 1.0, far_distance: 2.5, reward_near: 0.01}
        speed: {target_speed: 0.6, bonus_coef: 0.005}
        heading: {coefficient: 0.005}
        forcing:
          pinch_pockets: {anchor_forward: 0.55, anchor_lateral: 0.35, sigma: 0.25, weight: 0.07}
          turn: {weight: 0.02}
  car_1:
    algorithm: ftg
    params: {speed: 0.75, safety_radius: 0.3, min_range: 1.0}
curriculum:
  # So agile a defender never crashes by chance. The attack is found on cars that turn more widely,
  # and the wheelbase then shrinks to the real 0.2 m.
  - name: wheelbase 0.33 m
    overrides: {environment.vehicle_params: {lf: 0.165, lr: 0.165}}
    until_success: 0.55
    min_episodes: 1500
  - name: wheelbase 0.29 m
    overrides: {environment.vehicle_params: {lf: 0.145, lr: 0.145}}
    until_success: 0.55
    min_episodes: 1500
  - name: wheelbase 0.26 m
    overrides: {environment.vehicle_params: {lf: 0.13, lr: 0.13}}
    until_success: 0.55
    min_episodes: 1500
  - name: wheelbase 0.236 m
    overrides: {environment.vehicle_params: {lf: 0.118, lr: 0.118}}
    until_success: 0.55
    min_episodes: 1500
  - name: wheelbase 0.216 m
    overrides: {environment.vehicle_params: {lf: 0.108, lr: 0.108}}
    until_success: 0.55
    min_episodes: 1500
