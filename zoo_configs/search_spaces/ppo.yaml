trials: 24
timesteps: 400_000
parameters:
  tuned.params.learning_rate: {low: 1e-3, high: 6e-3, log: true, falling: true}
  tuned.params.n_steps: {choices: [16, 32]}
  tuned.params.n_epochs: {choices: [3, 4, 6]}
  tuned.params.gae_lambda: {low: 0.85, high: 0.98}
  tuned.params.ent_coef: {low: 0.003, high: 0.03, log: true}
  tuned.params.policy_kwargs.log_std_init: {low: -1.2, high: -0.3}
  tuned.params.hidden_dims: {choices: [[64, 64], [128, 128]]}
  tuned.params.gamma: {low: 0.97, high: 0.997}
  tuned.reward.terminal.self_crash: {low: -5, high: -1}
  tuned.reward.forcing.clearance.weight: {low: 1, high: 3}
