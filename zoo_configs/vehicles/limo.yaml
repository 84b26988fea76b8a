# AgileX LIMO.
{length: 0.32, width: 0.225, s_min: -0.46, s_max: 0.46, v_switch: 0.8, a_max: 2, v_min: -1, v_max: 1}
