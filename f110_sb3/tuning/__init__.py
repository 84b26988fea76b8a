"""Many training runs at once: Optuna studies, grids and hardening."""
