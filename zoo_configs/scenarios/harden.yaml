# The task for `f110-sb3 harden`, which makes each car the learner in turn.
includes: [gaplock_ppo.yaml]
experiment:
  name: harden
agents:
  car_1:
    # A learned defender sees by lidar alone, and is no faster than FTG.
    observation: {preset: lidar_only}
    action: {max_speed: 3.0}
