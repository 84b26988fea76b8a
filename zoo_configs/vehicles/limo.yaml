# AgileX LIMO. Its manual gives a wheelbase of 0.2 m, 4.8 kg and a turning radius of 0.4 m.
# The inertia is that of a uniform box of its size.
length: 0.32
width: 0.225
lf: 0.1
lr: 0.1
h: 0.074
m: 4.8
I: 0.0612
s_min: -0.46
s_max: 0.46
steering_lag: 0
a_max: 2
v_switch: 0.8
v_min: -1
v_max: 1
tyre: linear
