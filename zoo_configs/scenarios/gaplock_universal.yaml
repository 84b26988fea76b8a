# An attacker for defenders that it has not met. It trains on generated tracks, against our own
# reactive drivers with their parameters drawn widely, and tells them apart by its last 3 frames.
# To score it against one defender of your choice, add --scenario gaplock or your own.
experiment:
  name: gaplock_universal
  timesteps: 50_000_000
environment:
  map:
    generate: {count: 160, seed: 0, width: [1.7, 2.6], length: [60, 200]}
    holdout: 0.2
  max_steps: 1600
  survive_time: 1.0
  spawn_pool:
    - {name: standing, speeds: [0, 0], weight: 4}
    - {name: rolling, speeds: [[1, 2.5], [1, 2.5]]}
    - {name: flying, speeds: [[3, 4], [2.5, 4]]}
  randomize:
    handling:
      - {tyre: linear, a_max: 9.51, steering_lag: 0, weight: 9}
      - {tyre: pacejka, a_max: 3, steering_lag: 0.158}
training:
  n_envs: 1024
  eval_every: 2_000_000
  eval_episodes: 1000
  log_every: 500_000
  checkpoint_seconds: 300
agents:
  car_0:
    algorithm: ppo
    frame_stack: 3
    action: {max_speed: 8, decision_rate: 10}
    lidar: {beams: 108, range: 12, fov: 4.7}
    observation:
      preset: gaplock
      overrides:
        # A coarse view of the corners ahead, and a fine one of the walls close by.
        lidar: {beams: 9, max_range: 8}
        near: {type: lidar, beams: 27, max_range: 2.5}
    reward:
      # Scaled down by hand, since normalising would need a side file.
      preset: gaplock_full
      overrides:
        terminal: {scale: 0.2, self_crash: -10, collision: -10, idle_stop: -10}
        pressure: {scale: 0.2}
        distance: {scale: 0.2}
        heading: {scale: 0.2}
        speed: {scale: 0.2}
        forcing: {scale: 0.2, pinch_pockets: {weight: 0.03}}
        penalties: {scale: 0.2}
    params:
      normalize: false
      learning_rate: lin_1.2e-3
      n_steps: 32
      batch_size: 4096
      n_epochs: 3
      gamma: 0.992
      gae_lambda: 0.9
      clip_range: 0.2
      vf_coef: 0.5
      ent_coef: 0.01
      policy_kwargs: {net_arch: [192, 128], log_std_init: -1.2, activation_fn: relu, ortho_init: true}
  car_1:
    algorithm: pool
    params:
      members:
        - algorithm: ftg
          weight: 3
          randomize: {speed: [1.5, 7]}
        - algorithm: ftg
          weight: 12
          randomize: {speed: [1.8, 5.5]}
        - algorithm: ftg_smoothed
          weight: 3
          decision_rate: 25
          lidar: {beams: 180}
          randomize:
            speed: [2, 7]
            corner_factor: [0.4, 0.9]
            corner_steer: [0.08, 0.3]
            steering_gain: [0.3, 1.0]
            safety_radius: [0.1, 0.6]
            min_range: [1.3, 2.5]
            fov: [2.2, 3.8]
            horizon: [2.5, 10]
            smoothing: [0, 0.2]
        - algorithm: ftg_farthest
          weight: 4
          decision_rate: 25
          lidar: {beams: 270}
          randomize: &farthest
            speed: [2, 6.5]
            corner_factor: [0.4, 1]
            corner_steer: [0.08, 0.3]
            steering_gain: [0.3, 1.0]
            safety_radius: [0.1, 0.6]
            min_range: [0.5, 2.5]
            fov: [2.2, 3.8]
            horizon: [2.5, 10]
            smoothing: [0, 0.15]
            depth_weight: [0.4, 1]
            aim_window: [0, 0.8]
            tie_break: [0, 1]
        - algorithm: ftg_farthest
          weight: 0.5
          decision_rate: 40
          lidar: {beams: 1081, range: 10, fov: 4.712}
          randomize: *farthest
        # With no least range, only a bubble of a fixed angle splits the scan.
        - algorithm: ftg_farthest
          weight: 3
          decision_rate: 25
          lidar: {beams: 180}
          params: {min_range: 0, safety_radius: 0}
          randomize:
            speed: [2, 6.5]
            corner_factor: [0.4, 1]
            corner_steer: [0.08, 0.3]
            steering_gain: [0.3, 0.9]
            safety_angle: [0.2, 1.1]
            fov: [2.2, 3.8]
            horizon: [2, 6]
            smoothing: [0, 0.1]
            aim_window: [0.25, 1]
            tie_break: [0, 1]
        - algorithm: ftg_ranged
          weight: 2
          decision_rate: 20
          lidar: {beams: 180}
          randomize:
            speed: [3, 7]
            headway: [0.4, 1.2]
            min_speed: [1, 2.5]
            steering_gain: [0.3, 0.9]
            min_range: [1.2, 2.2]
            depth_weight: [0, 1]
        - algorithm: disparity_extender
          weight: 1.5
          decision_rate: 20
          lidar: {beams: 180}
          randomize:
            speed: [2, 7]
            steering_gain: [0.3, 1.0]
            safety_radius: [0.25, 0.55]
            horizon: [2.5, 10]
            disparity: [0.2, 0.8]
        - algorithm: wall_follower
          weight: 0.15
          decision_rate: 20
          params: {side: left}
          randomize: &wall
            {speed: [1.5, 4], distance: [0.6, 1], lookahead: [0.5, 1.5], kp: [0.3, 1.2]}
        - algorithm: wall_follower
          weight: 0.15
          decision_rate: 20
          params: {side: right}
          randomize: *wall
curriculum:
  # The slow gap follower is the hardest to crash. A policy that meets the others first, or that
  # must stay whole from the first, settles for leaving it alone.
  - name: any win against a slow gap follower
    overrides:
      environment.survive_time: 0
      environment.randomize.handling: null
      agents.car_0.reward.terminal: &cheap {self_crash: -2.5, collision: -2.5, idle_stop: -2.5}
      agents.car_0.reward.forcing.pinch_pockets.weight: 0.15
      agents.car_1.params.members:
        - {algorithm: ftg, weight: 2, randomize: {speed: [1.8, 3]}}
        - {algorithm: ftg, randomize: {speed: [3, 5.5]}}
    until_success: 0.3
    min_episodes: 50_000
  - name: every defender, while a crash costs little
    overrides:
      agents.car_0.reward.terminal: *cheap
      agents.car_0.reward.forcing.pinch_pockets.weight: 0.1
    until_success: 0.4
    min_episodes: 80_000
