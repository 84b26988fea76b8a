# Every reward term but forcing.
includes: [../gaplock_ppo.yaml]
experiment:
  name: no_forcing
agents:
  car_0:
    reward:
      preset: gaplock_full
      overrides:
        forcing: {enabled: false}
