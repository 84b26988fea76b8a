includes:
- tiny.yaml
agents:
  car_0:
    algorithm: recurrent_ppo
    params:
      n_steps: 16
      n_epochs: 2
      policy_kwargs:
        lstm_hidden_size: 4
