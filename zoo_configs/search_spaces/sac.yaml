trials: 14
timesteps: 400_000
parameters:
  tuned.params.learning_rate: {low: 7e-4, high: 3e-3, log: true, falling: true}
  tuned.params.n_steps: {choices: [1, 3, 5]}
  tuned.params.tau: {low: 0.02, high: 0.3, log: true}
  tuned.params.hidden_dims: {choices: [[64, 64], [128, 128]]}
  tuned.params.ent_coef: {choices: [auto_0.05, 0.01, 0.03]}
  tuned.params.gamma: {low: 0.96, high: 0.995}
  tuned.reward.terminal.self_crash: {low: -5, high: -1}
  tuned.reward.forcing.clearance.weight: {low: 1, high: 3}
