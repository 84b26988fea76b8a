# For a learned defender: keep FTG's pace, and never crash.
terminal: {target_crash: -10, collision: -10, target_finish: 5, self_crash: 5, idle_stop: 5}
progress: {per_metre: 0.2, max_speed: 3.0}
