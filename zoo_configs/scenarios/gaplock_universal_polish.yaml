# The second and last part of gaplock_universal's training. A crash now costs two wins, so that
# the attacker waits for a sure attack. From the start, so high a cost would keep it from learning.
#   f110-sb3 train --scenario gaplock_universal --out runs/first
#   f110-sb3 train --scenario gaplock_universal_polish --checkpoint runs/first/model.zip
includes: [gaplock_universal.yaml]
experiment:
  name: gaplock_universal_polish
  timesteps: 14_000_000
training:
  eval_episodes: 2000
agents:
  car_0:
    reward:
      terminal: {self_crash: -20, collision: -20, idle_stop: -20}
    params:
      learning_rate: lin_4e-4
      ent_coef: 0.004
curriculum: []
