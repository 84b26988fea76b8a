# The reference task, learned by SAC with its shipped settings.
includes: [gaplock.yaml]
experiment:
  name: gaplock_sac
agents:
  car_0:
    preset: sac_gaplock
