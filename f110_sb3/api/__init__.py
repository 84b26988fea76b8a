"""The workflows, as functions with typed results. The package exports them by name."""
