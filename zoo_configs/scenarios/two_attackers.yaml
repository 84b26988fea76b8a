# Two attackers with one policy. Each sees its target's pose, and its teammate only by lidar.
# Add --set training.central_critic=true for a critic that sees every car.
experiment:
  name: two_attackers
  timesteps: 3_000_000
training:
  n_envs: 128
  eval_every: 300_000
agents:
  car_0: {role: attacker, target_id: car_1, algorithm: ppo}
  car_1: {role: defender, algorithm: ftg}
  car_2: {role: attacker, target_id: car_1, algorithm: ppo}
