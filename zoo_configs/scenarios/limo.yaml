# Two AgileX LIMOs, which are half the size and top out at 1 m/s, on tracks narrowed to match.
# So slow and agile a defender is hard to crash: these settings find no attack on it.
includes: [steady_ppo.yaml]
experiment:
  name: limo
environment:
  map: {generate: {count: 20, width: [1.4, 1.5]}}
  vehicle_params: {preset: limo}
  action_repeat: 20
  max_steps: 4000
agents:
  car_0:
    spawn: {ahead: [0.7, 1.5], lateral: [-0.4, 0.4]}
    reward:
      preset: gaplock_full
      overrides:
        pressure: {distance_threshold: 1.0, min_speed: 0.2, bonus: 0.01, streak_bonus: 0.005}
        distance: {near_distance: 1.0, far_distance: 2.5, reward_near: 0.01}
        speed: {target_speed: 0.6, bonus_coef: 0.005}
        heading: {coefficient: 0.005}
        forcing:
          pinch_pockets: {anchor_forward: 0.55, anchor_lateral: 0.35, sigma: 0.25, weight: 0.07}
          turn: {weight: 0.02}
  car_1:
    algorithm: ftg
    params: {speed: 0.75, safety_radius: 0.3, min_range: 1.0}
