# An attacker for gap followers that it has not met: paces of 1.5 to 8 m/s, and many ways of choosing
# a gap. It sees where both cars are on the track, so the map needs a centerline.
includes: [gaplock_universal.yaml]
experiment:
  name: gaplock_broad
  timesteps: 70_000_000
training:
  steady_success: null
  eval_every: 4_000_000
agents:
  car_0:
    frame_stack: 2
    observation:
      overrides:
        near: {beams: 18}
        track: {enabled: true}
        target_track: {enabled: true}
    reward:
      overrides:
        terminal: {self_crash: -4, collision: -4, idle_stop: -4}
        retreat: {per_metre: 2, scale: 0.2}
    params:
      normalize: true
      n_steps: 16
      batch_size: 2048
      n_epochs: 2
      ent_coef: 0.005
      policy_kwargs:
        net_arch: [128, 128, 64]
        optimizer_kwargs: {fused: true, eps: 1e-5}
  car_1:
    params:
      members:
        - algorithm: ftg
          weight: 3
          randomize: {speed: [1.5, 8]}
        # The widest gap, at its middle or its deepest part.
        - &follower
          algorithm: ftg_farthest
          weight: 4
          decision_rate: 20
          lidar: {beams: 180}
          randomize: &gap
            speed: [1.5, 7]
            corner_factor: [0.2, 1]
            corner_steer: [0.08, 0.35]
            steering_gain: [0.3, 1.1]
            safety_radius: [0, 0.5]
            min_range: [0.5, 2.2]
            fov: [2, 4]
            horizon: [2, 10]
            smoothing: [0, 0.12]
            depth_weight: [0, 1]
            aim_window: [0, 0.6]
            tie_break: [0, 1]
        # Slow cars have time to steer round an attacker, so they need more practice.
        - <<: *follower
          weight: 3
          randomize: {<<: *gap, speed: [1.5, 3.5], depth_weight: [0, 0.5], steering_gain: [0.6, 1.1]}
        - <<: *follower
          weight: 3
          randomize: {<<: *gap, speed: [1.5, 4], depth_weight: [0.9, 1], steering_gain: [0.5, 1.1]}
        # The deepest gap, the one most nearly ahead, or the one farthest to a side.
        - <<: *follower
          weight: 2
          randomize:
            <<: *gap
            speed: [1.5, 6]
            prefer_deep: [0, 3]
            prefer_ahead: [0, 2]
            prefer_left: [-1, 1]
        # With no least range, only the bubble splits the scan.
        - <<: *follower
          weight: 5
          randomize:
            <<: *gap
            speed: [1.5, 5]
            min_range: [0, 0]
            safety_angle: [0, 0.7]
            depth_weight: [0.9, 1]
            horizon: [1.4, 6]
        - <<: *follower
          algorithm: ftg_ranged
          weight: 3
          randomize: {<<: *gap, speed: [2, 8], headway: [0.4, 2], min_speed: [0.5, 2]}
        - <<: *follower
          algorithm: disparity_extender
          weight: 3
          randomize:
            speed: [1.5, 7]
            corner_factor: [0.3, 0.9]
            steering_gain: [0.3, 1.1]
            safety_radius: [0.2, 0.55]
            horizon: [2.5, 12]
            disparity: [0.2, 0.8]
curriculum:
  - name: any win against a slow gap follower
    overrides:
      environment.survive_time: 0
      environment.randomize.handling: null
      agents.car_0.reward.terminal: {self_crash: -2.5, collision: -2.5, idle_stop: -2.5}
      agents.car_0.reward.forcing.pinch_pockets.weight: 0.15
      agents.car_1.params.members:
        - {algorithm: ftg, weight: 2, randomize: {speed: [1.8, 3]}}
        - {algorithm: ftg, randomize: {speed: [3, 5.5]}}
    until_success: 0.4
    min_episodes: 30_000
