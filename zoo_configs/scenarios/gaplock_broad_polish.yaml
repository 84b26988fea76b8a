# The second and last part of gaplock_broad's training. A crash now costs as much as a win pays.
#   f110-sb3 train --scenario gaplock_broad --seed 1 --out runs/first
#   f110-sb3 train --scenario gaplock_broad_polish --seed 1 --checkpoint runs/first/model.zip
includes: [gaplock_broad.yaml]
experiment:
  name: gaplock_broad_polish
  timesteps: 20_000_000
training:
  eval_episodes: 2000
agents:
  car_0:
    reward:
      terminal: {self_crash: -10, collision: -10, idle_stop: -10}
    params:
      learning_rate: lin_4e-4
      ent_coef: 0.002
curriculum: []
