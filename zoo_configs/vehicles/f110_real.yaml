# A 1/10 car whose tyres let go, as identified by ForzaETH (race_stack, NUC2_pacejka.yaml).
# Its tyre coefficients are the defaults of B_f to E_r. The body and the limits are the standard car's.
length: 0.58
width: 0.31
lf: 0.162
lr: 0.145
h: 0.014
m: 3.54
I: 0.05797
s_min: -0.4189
s_max: 0.4189
steering_lag: 0.158
a_max: 3
v_switch: 7.319
v_min: -5
v_max: 20
tyre: pacejka
mu: 1
