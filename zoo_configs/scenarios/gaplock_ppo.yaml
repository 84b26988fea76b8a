# The reference task, learned by PPO with its shipped settings.
includes: [gaplock.yaml]
experiment:
  name: gaplock_ppo
agents:
  car_0:
    preset: ppo_gaplock
