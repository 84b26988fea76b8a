# Two attackers with one policy. Each sees its target's pose, and its teammate only by lidar.
# Add --set training.central_critic=true for a critic that sees every car.
experiment:
  name: two_attackers
  timesteps: 2_000_000
training:
  n_envs: 128
  eval_every: 200_000
agents:
  car_0: &attacker
    role: attacker
    target_id: car_1
    algorithm: ppo
    params: {normalize: true, n_steps: 64, n_epochs: 6, gamma: 0.99, ent_coef: 0.005}
  car_1: {role: defender, algorithm: ftg}
  car_2: *attacker
