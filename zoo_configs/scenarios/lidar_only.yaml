# The reference task for an attacker that is told nothing about its target. The lidar is blind
# behind the car, so the policy needs a few frames of memory.
includes: [gaplock_ppo.yaml]
experiment:
  name: lidar_only
  timesteps: 2_000_000
training:
  eval_every: 200_000
agents:
  car_0:
    observation: {preset: lidar_only}
    frame_stack: 4
    params: {hidden_dims: [128, 128]}
