"""The rules of a task: roles, starts, actions, outcomes, rewards and observations.

``arena`` joins them to the simulator, and is the place to start reading. ``driver`` is the protocol
of whatever drives a car. The built-in drivers are in the package ``drivers``.
"""
