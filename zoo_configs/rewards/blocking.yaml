terminal: {held: 10, overtaken: -5, collision: -5, self_crash: -5, target_crash: -5, idle_stop: -5}
speed: {bonus_coef: 0.4, target_speed: 2.0}
