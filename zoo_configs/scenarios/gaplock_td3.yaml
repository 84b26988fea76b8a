# The reference task, learned by TD3 with its shipped settings.
includes: [gaplock.yaml]
experiment:
  name: gaplock_td3
agents:
  car_0:
    preset: td3_gaplock
