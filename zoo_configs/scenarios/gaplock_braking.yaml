# Against a defender that brakes for what is ahead, with a curriculum on how early it does.
experiment:
  name: gaplock_braking
  timesteps: 5_000_000
training:
  eval_every: 400_000
agents:
  car_0:
    preset: ppo_gaplock
    params:
      {hidden_dims: [128, 128], normalize: true, n_steps: 64, batch_size: 2048, n_epochs: 6,
       ent_coef: 0.01, gamma: 0.99}
  car_1:
    algorithm: ftg_braking
curriculum:
  # The deceleration is what the defender assumes. The more it assumes, the later it brakes.
  - name: hardly brakes
    overrides: {agents.car_1.randomize: {deceleration: [20, 100], margin: [0, 0]}}
    until_success: 0.6
  - name: brakes late
    overrides: {agents.car_1.randomize: {deceleration: [6, 30], margin: [0, 0.1]}}
    until_success: 0.6
  - name: brakes a little late
    overrides: {agents.car_1.randomize: {deceleration: [4, 12], margin: [0.05, 0.25]}}
    until_success: 0.6
  - name: nearly the real one
    overrides: {agents.car_1.randomize: {deceleration: [4, 6], margin: [0.2, 0.35]}}
    until_success: 0.6
