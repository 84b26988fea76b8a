# For a defender that learns in traffic. `caution` charges for a risk at once, long before a crash.
# An ending that is not its fault pays about what driving on would have.
terminal: {target_crash: -6, collision: -6, target_finish: 1.5, self_crash: 1.5, idle_stop: 1.5}
progress: {per_metre: 0.35, max_speed: 3.0}
caution: {enabled: true, speeding: 4, nearness: 2, margin: 0.38}
# Without a cost for standing, so cautious a car stops near a wall and never drives on.
penalties: {idle: 1, reverse: 0, brake: 0}
