"""One training run: its env, model and callbacks, its checkpoints and its folder.

``train`` is the whole procedure. The callbacks in ``callbacks.stopping`` end a run, and
``engine.scenario.defaults`` gives their default target and budget. ``turns`` chains several runs,
for learners that train against each other.
"""
