includes:
- tiny.yaml
agents:
  car_0:
    algorithm: rainbow
    params:
      learning_starts: 64
      buffer_size: 160
      policy_kwargs:
        n_quantiles: 2
