# Against a defender that brakes for what is ahead, with a curriculum on how early it does.
includes: [steady_ppo.yaml]
experiment:
  name: gaplock_braking
  timesteps: 5_000_000
training:
  eval_every: 400_000
agents:
  car_0:
    params:
      {hidden_dims: [128, 128], normalize: true, n_steps: 64, batch_size: 2048, n_epochs: 6,
       ent_coef: 0.01, gamma: 0.99}
  car_1:
    algorithm: ftg_braking
curriculum:
  # The more deceleration the defender assumes, the later it brakes. The margin is the hard part,
  # so it stays at 0 until the deceleration is the real one.
  - name: deceleration from 40
    overrides: {agents.car_1.randomize: {deceleration: [40, 100], margin: [0, 0]}}
    until_success: 0.5
  - name: deceleration from 16
    overrides: {agents.car_1.randomize: {deceleration: [16, 50], margin: [0, 0]}}
    until_success: 0.5
  - name: deceleration from 8
    overrides: {agents.car_1.randomize: {deceleration: [8, 20], margin: [0, 0]}}
    until_success: 0.5
  - name: deceleration from 5
    overrides: {agents.car_1.randomize: {deceleration: [5, 11], margin: [0, 0]}}
    until_success: 0.5
  - name: deceleration from 4
    overrides: {agents.car_1.randomize: {deceleration: [4, 6], margin: [0, 0]}}
    until_success: 0.5
  - name: margin to 0.05
    overrides: {agents.car_1.randomize: {margin: [0, 0.05]}}
    until_success: 0.5
  - name: margin to 0.1
    overrides: {agents.car_1.randomize: {margin: [0.02, 0.1]}}
    until_success: 0.5
  - name: margin to 0.2
    overrides: {agents.car_1.randomize: {margin: [0.06, 0.2]}}
    until_success: 0.5
  - name: margin to 0.35
    overrides: {agents.car_1.randomize: {margin: [0.15, 0.35]}}
    until_success: 0.5
