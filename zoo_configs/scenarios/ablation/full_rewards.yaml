# Every reward term.
includes: [../gaplock_ppo.yaml]
experiment:
  name: full_rewards
agents:
  car_0:
    reward:
      preset: gaplock_full
