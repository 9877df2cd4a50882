description: A stirred tank as two equations, cooled through the temperature of its coolant
parameters:
  q: 100 L/min
  V: 100 L
  rho: 1000 g/L
  Cp: 0.239 J/(g K)
  dH: -5e4 J/mol
  EoverR: 8750 K
  k0: 7.2e10 min^-1
  UA: 5e4 J/(min K)
units:
  CSTR:
    type: equations
    variables:
      k: k0 * exp(-EoverR / T)
    states:
      Ca: {initial: 0.877 mol/L, rate: q/V*(1 mol/L - Ca) - k*Ca}
      T: {initial: 324.5 K, rate: q/V*(350 K - T) - dH/(rho*Cp)*k*Ca + UA/(V*rho*Cp)*(320 K - chiller - T)}
valves:
  chiller: 70 K
instruments:
  TIC: CSTR.T
loops:
  TIC: {moves: chiller, setpoint: 330 K}
trips:
  hot: {when: CSTR.T > 370 K, open: chiller}
