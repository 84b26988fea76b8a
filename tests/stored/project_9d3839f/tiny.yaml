experiment: {timesteps: 384}
environment: {max_steps: 300}
training: {n_envs: 4, eval_every: 128, eval_episodes: 2, log_every: 64}
agents:
  car_0:
    algorithm: ppo
    observation: {lidar: {beams: 6}}
    params: {hidden_dims: [4], batch_size: 32, n_steps: 16, n_epochs: 2}
