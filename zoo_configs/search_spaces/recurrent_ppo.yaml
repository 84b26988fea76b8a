trials: 10
timesteps: 250_000
parameters:
  tuned.params.learning_rate: {low: 7e-4, high: 4e-3, log: true, falling: true}
  tuned.params.policy_kwargs.lstm_hidden_size: {choices: [32, 64]}
  tuned.params.gae_lambda: {low: 0.8, high: 0.98}
  tuned.params.policy_kwargs.log_std_init: {low: -1.2, high: -0.3}
  tuned.params.gamma: {low: 0.94, high: 0.99}
  tuned.reward.terminal.self_crash: {low: -5, high: -1}
  tuned.reward.forcing.clearance.weight: {low: 1, high: 3}
