terminal: {finish: 5, self_crash: -10, idle_stop: -10}
progress: {per_metre: 0.2}
time: {cost: 0.1}
