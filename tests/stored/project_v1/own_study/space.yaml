parameters:
  tuned.params.gamma: {low: 0.9, high: 0.99}
