"""How a defender fails: the kinds of failure, searching for them, and stored cases."""
