includes:
- tiny.yaml
agents:
  car_0:
    algorithm: ppo
    params:
      n_steps: 16
      n_epochs: 2
  car_1:
    algorithm: runs/recurrent_ppo/best_model.zip
  car_2:
    algorithm: runs/ppo_normalized/best_model.zip
    action:
      decision_rate: 5
