# For a defender that learns in traffic. `caution` charges for a risk at once, long before a crash.
# An ending that is not its fault pays about what driving on would have.
terminal: {target_crash: -6, collision: -6, target_finish: 1.5, self_crash: 1.5}
progress: {per_metre: 0.35, max_speed: 3.0}
caution: {enabled: true}
