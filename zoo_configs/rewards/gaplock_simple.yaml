# Dense terms are rates per second. A crash costs little beside a win: when it costs half of one,
# off-policy learners settle for never attacking.
terminal: {target_crash: 10, self_crash: -2.5, collision: -2.5, target_finish: -1, idle_stop: -2.5, timeout: -1}
pressure: {distance_threshold: 1.5, bonus: 0.02, min_speed: 0.5, streak_bonus: 0.01}
distance: {near_distance: 1.5, far_distance: 4.0, reward_near: 0.02, penalty_far: 0.5}
heading: {coefficient: 0.01}
speed: {bonus_coef: 0.01, target_speed: 2.0}
forcing:
  enabled: false
  pinch_pockets: {weight: 0.15, anchor_forward: 1.05, anchor_lateral: 0.6, sigma: 0.4}
  clearance: {enabled: false, weight: 3.0}
  turn: {enabled: false, weight: 0.05}
penalties: {idle: 0.5, reverse: 0.5, brake: 0.05}
