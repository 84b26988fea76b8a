trials: 14
timesteps: 800_000
parameters:
  tuned.params.learning_rate: {low: 4e-4, high: 3e-3, log: true, falling: true}
  tuned.params.n_steps: {choices: [3, 5, 8]}
  tuned.params.target_update_interval: {choices: [2_000, 5_000, 10_000]}
  tuned.params.exploration_fraction: {low: 0.05, high: 0.3}
  tuned.action.steer_bins: {choices: [5, 7]}
  tuned.params.gamma: {low: 0.94, high: 0.99}
  tuned.reward.terminal.self_crash: {low: -5, high: -1}
  tuned.reward.forcing.clearance.weight: {low: 1, high: 3}
