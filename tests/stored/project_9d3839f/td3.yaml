includes: [gaplock]
experiment: {timesteps: 768}
training: {n_envs: 8, eval_every: 384, eval_episodes: 4, log_every: 128}
agents:
  car_0:
    algorithm: td3
    observation: {lidar: {beams: 18}}
    params:
      hidden_dims: [24, 24]
      learning_rate: 2e-4
      learning_starts: 0
      buffer_size: 400
      batch_size: 64
      noise_std: 0.05
