# Gaplock as it would be at a competition: cars whose tyres let go, a defender with the usual
# 40 Hz lidar, rolling starts, and tracks that fit a hall of 20 by 20 m.
# For boxes on the track, add --set environment.obstacles.count=2.
experiment:
  name: race
  timesteps: 1_000_000
environment:
  map:
    generate: {count: 80, seed: 0, extent: 20, length: [45, 70], width: [1.5, 2.2], corners: [6, 14]}
    holdout: 0.25
  vehicle_params: {preset: f110_real}
  survive_time: 1.0
training:
  n_envs: 256
  eval_every: 250_000
  eval_episodes: 300
agents:
  car_0:
    algorithm: ppo
    action: {max_speed: 5}
    spawn: {speed: [2, 3]}
    reward:
      preset: gaplock_full
      overrides:
        terminal: {self_crash: -4, collision: -4, idle_stop: -4}
        forcing: {pinch_pockets: {weight: 0.05}, turn: {weight: 0.02}}
    params:
      normalize: true
      learning_rate: lin_1.5e-3
      n_steps: 32
      batch_size: 1024
      n_epochs: 4
      gamma: 0.99
      gae_lambda: 0.9
      clip_range: 0.2
      vf_coef: 0.5
      ent_coef: 0.005
      policy_kwargs: {net_arch: [128, 128], log_std_init: -0.9, activation_fn: relu, ortho_init: true}
  car_1:
    algorithm: ftg
    params: {speed: 4}
    lidar: {beams: 1081, fov: 4.712, range: 10}
    action: {decision_rate: 40}
    spawn: {speed: [2, 3]}
curriculum:
  # An attacker that must stay whole from the first never risks the attack.
  - name: any win
    overrides:
      environment.survive_time: 0
      agents.car_0.reward:
        terminal: {self_crash: -2.5, collision: -2.5, idle_stop: -2.5}
        forcing: {pinch_pockets: {weight: 0.15}, turn: {weight: 0.05}}
    until_success: 0.6
