version: 1
resolved: true
experiment: {name: gaplock, seed: 0, timesteps: 384, episodes: null}
environment:
  task: gaplock
  map: zoo:maps/line_map.yaml
  map_options: {negate: null, occupied_thresh: null, free_thresh: null, wall_rule: ros, centerline: null,
    reverse: false}
  num_agents: null
  timestep: 0.01
  action_repeat: 10
  max_steps: 300
  laps: 1
  survive_time: 0.0
  idle: {speed_threshold: 0.12, patience_steps: 120}
  spawn_points: null
  spawn_pool: null
  obstacles:
    fixed: []
    count: [0, 0]
    size: [0.3, 0.5]
    ahead: [4.0, 40.0]
    gap: 0.8
  lidar_beams: 108
  lidar_range: 12.0
  lidar_fov: 4.7
  lidar_noise: 0.01
  lidar_dropout: 0.0
  lidar_offset: 0.0
  latency: 0.0
  vehicle_params: {mu: 1.0489, C_Sf: 4.718, C_Sr: 5.4562, lf: 0.15875, lr: 0.17145, h: 0.074, m: 3.74,
    I: 0.04712, s_min: -0.4189, s_max: 0.4189, sv_min: -3.2, sv_max: 3.2, a_max: 9.51, v_switch: 7.319,
    v_min: -5.0, v_max: 20.0, length: 0.58, width: 0.31, steering_delay: 0.02, steering_lag: 0.0, tyre: linear,
    B_f: 4.7985, C_f: 2.164, D_f: 0.6502, E_f: 0.3732, B_r: 20.0, C_r: 1.5, D_r: 0.6184, E_r: 0.0}
  randomize: {friction: null, latency: null, lidar_noise: null, lidar_dropout: null, a_max: null, steering_lag: null,
    tyre: null, B_f: null, C_f: null, D_f: null, E_f: null, B_r: null, C_r: null, D_r: null, E_r: null,
    handling: null}
  id: null
  kwargs: {}
  success_return: null
agents:
  car_0:
    role: attacker
    target_id: car_1
    algorithm: ppo
    params:
      learning_rate: lin_3.6e-3
      n_steps: 16
      batch_size: 32
      n_epochs: 2
      gamma: 0.994
      gae_lambda: 0.92
      ent_coef: 0.015
      vf_coef: 0.05
      policy_kwargs:
        net_arch: [4]
        log_std_init: -0.7
        optimizer_kwargs: {fused: true, eps: 1.0e-05}
    randomize: {}
    observation:
      lidar: {enabled: true, beams: 6, max_range: 5.0}
      motion: {enabled: true}
      target: {enabled: true}
      command: {enabled: false}
      track: {enabled: false}
      time: {enabled: false}
    frame_stack: 1
    reward:
      terminal: {enabled: true, target_finish: -1.0, collision: -2.5, target_crash: 10.0, self_crash: -2.5,
        idle_stop: -2.5, timeout: -1.0}
      pressure: {enabled: true, distance_threshold: 1.5, bonus: 0.02, min_speed: 0.5, streak_bonus: 0.01}
      distance: {enabled: true, near_distance: 1.5, far_distance: 4.0, reward_near: 0.02, penalty_far: 0.5}
      heading: {enabled: true, coefficient: 0.01}
      speed: {enabled: true, bonus_coef: 0.01, target_speed: 2.0}
      forcing:
        enabled: true
        pinch_pockets: {enabled: true, weight: 0.15, anchor_forward: 1.05, anchor_lateral: 0.6, sigma: 0.4}
        clearance: {enabled: true, weight: 3.0}
        turn: {enabled: true, weight: 0.05}
      penalties: {enabled: true, idle: 0.5, reverse: 0.5, brake: 0.05, brake_threshold: 6.0}
    action: {min_speed: 0.0, max_speed: 4.0, decision_rate: null, discrete: null, steer_bins: 5, speed_bins: 4,
      action_set: null, noise: 0.0}
    lidar: {beams: null, range: null, fov: null, noise: null, offset: null}
    controller:
      interface: null
      method: null
      returns: null
      steer_unit: rad
      arguments: {}
      factory: null
      calls: []
      params_file: null
      params_key: null
      waypoints:
        line: centerline
        speed: null
        columns: [x, y, speed]
      root: null
      import_path: []
      ignore_imports: []
      replace_paths: {}
      nodes: []
      remap: {}
      messages: {}
      command: null
      time_limit: null
      on_error: truncate
      log: null
    spawn:
      ahead: [1.2, 2.5]
      lateral: [-0.6, 0.6]
      yaw: [-0.1, 0.1]
      speed: [0.0, 0.0]
    vehicle_params: {}
  car_1:
    role: defender
    target_id: car_0
    algorithm: /tmp/project/follower.py:Follower
    params: {speed: 3.5, gain: 0.3}
    randomize: {}
    observation:
      lidar: {enabled: true, beams: null, max_range: 5.0}
      motion: {enabled: true}
      target: {enabled: true}
      command: {enabled: false}
      track: {enabled: false}
      time: {enabled: false}
    frame_stack: 1
    reward:
      terminal: {enabled: true, target_finish: 5.0, collision: -10.0, target_crash: -10.0, self_crash: 5.0,
        idle_stop: 5.0, timeout: 0.0}
      progress: {enabled: true, per_metre: 0.2, max_speed: 3.0}
    action: {min_speed: 0.0, max_speed: null, decision_rate: null, discrete: null, steer_bins: 5, speed_bins: 4,
      action_set: null, noise: 0.0}
    lidar: {beams: null, range: null, fov: null, noise: null, offset: null}
    controller:
      interface: null
      method: null
      returns: null
      steer_unit: rad
      arguments: {}
      factory: null
      calls: []
      params_file: null
      params_key: null
      waypoints:
        line: centerline
        speed: null
        columns: [x, y, speed]
      root: null
      import_path: []
      ignore_imports: []
      replace_paths: {}
      nodes: []
      remap: {}
      messages: {}
      command: null
      time_limit: null
      on_error: truncate
      log: null
    spawn:
      ahead: [0.0, 0.0]
      lateral: [-0.3, 0.3]
      yaw: [-0.1, 0.1]
      speed: [0.0, 0.0]
    vehicle_params: {}
training:
  n_envs: 4
  threads: null
  workers: null
  torch_threads: 1
  eval_every: 128
  eval_episodes: 2
  eval_screen: null
  stop_at_success: null
  log_every: 64
  checkpoint_seconds: 30.0
  keep_checkpoints: 3
  central_critic: false
  vec_env: null
  wrappers: []
curriculum: []
wandb:
  enabled: false
  project: f110-sb3
  entity: null
  name: null
  group: null
  tags: []
  notes: null
  mode: null
rendering: {enabled: false, record_video: false}
origin:
  folder: /tmp/project/runs/plugin
  shipped: 2d524a8e1d4fde7d
  files: {/tmp/project/follower.py: 5f8346c1c2e1a70e}
