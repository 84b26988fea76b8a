# wandb sweep examples/wandb_sweep.yaml, then run the agent command that it prints.
program: f110_sb3
command: ["${env}", "${interpreter}", -m, "${program}", train, --wandb, --timesteps, "300000", "${args}"]
method: bayes
metric: {name: eval/best_success_rate, goal: maximize}
parameters:
  agents.car_0.params.learning_rate: {distribution: log_uniform_values, min: 0.0002, max: 0.003}
  agents.car_0.params.gamma: {values: [0.95, 0.98, 0.99]}
  agents.car_0.reward.forcing.pinch_pockets.weight: {min: 0.0, max: 0.15}
