"""Playing a policy on fixed seeds, and scoring, recording, comparing or exporting it.

``matchup`` says who drives which car, ``episodes`` plays the seeds, ``evaluate`` judges them and
``summary`` sums them up. ``check`` and ``solo`` try a scenario and its defender before training.
"""
