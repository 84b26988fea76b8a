# The standard F1TENTH car. Spelled out so that one car can use it among others.
length: 0.58
width: 0.31
lf: 0.15875
lr: 0.17145
h: 0.074
m: 3.74
I: 0.04712
s_min: -0.4189
s_max: 0.4189
steering_lag: 0
a_max: 9.51
v_switch: 7.319
v_min: -5
v_max: 20
tyre: linear
