# The task for `f110-sb3 harden`, which makes each car the learner in turn.
includes: [gaplock_ppo.yaml]
experiment:
  name: harden
  timesteps: 3_000_000
environment:
  map: [zoo:maps/hall.yaml, zoo:maps/circuit.yaml, zoo:maps/line_map.yaml]
training:
  steady_success: 0.5  # ends an attacker's turn early
agents:
  car_1:
    # A learned defender sees by lidar alone, and is no faster than FTG.
    observation:
      preset: lidar_only
      overrides:
        lidar: {beams: 36, max_range: 4.0}
        near: {type: lidar, beams: 36, max_range: 1.2}
    frame_stack: 2
    action: {max_speed: 3.0}
