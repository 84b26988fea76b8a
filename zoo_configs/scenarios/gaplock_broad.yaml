# gaplock_universal, trained on against paces of 1.5 to 8 m/s and more ways of choosing a gap.
#   f110-sb3 train --scenario gaplock_broad --checkpoint gaplock_universal --out runs/first
includes: [gaplock_universal.yaml]
experiment:
  name: gaplock_broad
  timesteps: 20_000_000
curriculum: []
agents:
  car_0:
    reward:
      terminal: {self_crash: -6, collision: -6, idle_stop: -6}
    params:
      learning_rate: lin_8e-4
      ent_coef: 0.008
  car_1:
    params:
      members:
        - algorithm: ftg
          weight: 3
          randomize: {speed: [1.5, 8]}
        # The widest gap, at its middle or its deepest part.
        - algorithm: ftg_farthest
          weight: 3
          decision_rate: 20
          lidar: {beams: 180}
          randomize: &gap
            speed: [1.5, 8]
            corner_factor: [0.25, 0.9]
            corner_steer: [0.08, 0.35]
            steering_gain: [0.3, 1.1]
            safety_radius: [0.05, 0.6]
            min_range: [0.5, 2.5]
            fov: [2.0, 3.8]
            horizon: [2.5, 12]
            smoothing: [0, 0.12]
            depth_weight: [0, 1]
            aim_window: [0, 0.6]
            tie_break: [0, 1]
        # Slow cars have time to steer round an attacker, so they need more practice.
        - algorithm: ftg_farthest
          weight: 4
          decision_rate: 20
          lidar: {beams: 180}
          randomize: {<<: *gap, speed: [1.5, 3.5]}
        # The deepest gap, the one most nearly ahead, or the one farthest to a side.
        - algorithm: ftg_farthest
          weight: 3
          decision_rate: 20
          lidar: {beams: 180}
          randomize:
            <<: *gap
            speed: [1.5, 6]
            prefer_deep: [0, 3]
            prefer_ahead: [0, 2]
            prefer_left: [-1, 1]
        # With no least range, only the bubble splits the scan.
        - algorithm: ftg_farthest
          weight: 4
          decision_rate: 20
          lidar: {beams: 180}
          randomize:
            <<: *gap
            speed: [1.5, 6]
            min_range: [0, 0]
            safety_radius: [0, 0.4]
            safety_angle: [0, 0.8]
            depth_weight: [0.5, 1]
            horizon: [2, 8]
        - algorithm: ftg_ranged
          weight: 2
          decision_rate: 20
          lidar: {beams: 180}
          randomize: {<<: *gap, speed: [2, 8], headway: [0.4, 2], min_speed: [0.5, 2]}
        - algorithm: disparity_extender
          weight: 3
          decision_rate: 20
          lidar: {beams: 180}
          randomize:
            speed: [1.5, 7]
            corner_factor: [0.3, 0.9]
            steering_gain: [0.3, 1.1]
            safety_radius: [0.2, 0.55]
            horizon: [2.5, 12]
            disparity: [0.2, 0.8]
        - algorithm: ftg_weighted
          weight: 1
          decision_rate: 20
          randomize: {speed: [1.5, 6], steering_gain: [0.6, 1.4], fov: [2, 3.2], horizon: [3, 8]}
