terminal: {overtaken: 10, collision: -5, target_crash: -5}
progress: {per_metre: 0.05}
