implementation: sb3_contrib:TQC
actions: continuous
timesteps: 150_000
training: {n_envs: 32, eval_every: 15_000}
params:
  learning_rate: 1e-3
  buffer_size: 300_000
  learning_starts: 10_000
  batch_size: 256
  updates_per_transition: 0.0625
  n_steps: 3
  gamma: 0.97
  tau: 0.02
  top_quantiles_to_drop_per_net: 1
  ent_coef: auto_0.1
  policy_kwargs:
    net_arch: [64, 64]
    n_quantiles: 12
    optimizer_kwargs: {fused: true}
