# Any Gymnasium or PettingZoo environment can take the simulator's place.
experiment: {name: cartpole, timesteps: 40_000}
environment: {id: CartPole-v1}
training: {n_envs: 8, eval_every: 4_000, eval_episodes: 16}
agents:
  car_0:
    algorithm: ppo
    params: {n_steps: 64, batch_size: 256, lr: 1e-3, gamma: 0.98, gae_lambda: 0.8}
