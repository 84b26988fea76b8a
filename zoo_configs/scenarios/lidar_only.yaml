# The reference task for an attacker that is told nothing about its target. The lidar is blind
# behind the car, so the policy needs a few frames of memory. PPO finds this attack far more slowly.
includes: [gaplock.yaml]
experiment:
  name: lidar_only
  timesteps: 1_200_000
training:
  eval_every: 100_000
agents:
  car_0:
    preset: rainbow_gaplock
    observation: {preset: lidar_only}
    frame_stack: 4
