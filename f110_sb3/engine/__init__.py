"""From a scenario to played episodes: loading, the batch and the rollout loop."""
