# The reference task for an attacker that is told nothing about its target. The lidar is blind
# behind the car, so the policy needs a few frames of memory. PPO finds this attack far more slowly.
includes: [gaplock.yaml]
experiment:
  name: lidar_only
  timesteps: 1_200_000
training:
  n_envs: 64
  eval_every: 100_000
agents:
  car_0:
    algorithm: rainbow
    params:
      learning_rate: lin_1e-3
      buffer_size: 300_000
      learning_starts: 10_000
      batch_size: 256
      updates_per_transition: 0.03125
      n_steps: 3
      gamma: 0.97
      target_update_interval: 5_000
      exploration_fraction: 0.1
      exploration_final_eps: 0.05
      policy_kwargs: {net_arch: [128, 128], n_quantiles: 8}
    observation: {preset: lidar_only}
    frame_stack: 4
