# The outcome and the distance to the target, and no other shaping.
includes: [../gaplock_ppo.yaml]
experiment:
  name: simple_rewards
agents:
  car_0:
    reward:
      preset: gaplock_simple
      overrides: {pressure: false, heading: false, speed: false, penalties: false}
