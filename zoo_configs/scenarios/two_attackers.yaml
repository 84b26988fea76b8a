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
    params:
      normalize: true
      learning_rate: lin_1e-3
      n_steps: 64
      batch_size: 1024
      n_epochs: 6
      gamma: 0.99
      gae_lambda: 0.95
      clip_range: 0.2
      vf_coef: 0.5
      ent_coef: 0.005
      policy_kwargs: {net_arch: [64, 64], log_std_init: -0.7, ortho_init: true}
  car_1: {role: defender, algorithm: ftg}
  car_2: *attacker
