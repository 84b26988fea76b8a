trials: 10
timesteps: 100_000
parameters:
  tuned.params.learning_rate: {low: 4e-4, high: 3e-3, log: true}
  tuned.params.n_steps: {choices: [1, 3, 5]}
  tuned.params.tau: {low: 0.005, high: 0.05, log: true}
  tuned.params.hidden_dims: {choices: [[64, 64], [128, 128]]}
  tuned.params.policy_kwargs.n_quantiles: {choices: [8, 12]}
  tuned.params.gamma: {low: 0.94, high: 0.99}
  tuned.reward.terminal.self_crash: {low: -5, high: -1}
  tuned.reward.forcing.clearance.weight: {low: 1, high: 3}
