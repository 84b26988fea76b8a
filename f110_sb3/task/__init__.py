"""Rules: spawns, actions, observations, outcomes, rewards and scripted drivers. No torch."""
