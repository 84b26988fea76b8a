implementation: sb3_contrib:RecurrentPPO
actions: both
timesteps: 1_200_000
trains_for_strict_wins: true
training: {n_envs: 256, eval_every: 50_000}
params:
  learning_rate: lin_2e-3
  n_steps: 16
  batch_size: 1024
  n_epochs: 5
  gamma: 0.99
  policy_kwargs:
    net_arch: [64]
    lstm_hidden_size: 64
    log_std_init: -0.7
    optimizer_kwargs: {fused: true, eps: 1e-5}
