"""Run folders, training, tuning and hardening."""
