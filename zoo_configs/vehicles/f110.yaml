# The standard F1TENTH car. Spelled out so that one car can use it among others.
{length: 0.58, width: 0.31, s_min: -0.4189, s_max: 0.4189, v_switch: 7.319, a_max: 9.51, v_min: -5, v_max: 20}
