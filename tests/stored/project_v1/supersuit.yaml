includes:
- tiny.yaml
training:
  vec_env: supersuit
  n_envs: 2
agents:
  car_0:
    algorithm: ppo
    params:
      n_steps: 16
      n_epochs: 2
