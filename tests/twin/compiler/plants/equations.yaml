description: The textbook unstable stirred tank, as its own equations
parameters: {q: 100 L/min, V: 100 L, rho: 1000 g/L, Cp: 0.239 J/(g K), dH: 5e4 J/mol, k0: 7.2e10 min^-1, UA: 5e4 J/(min K)}
units:
  R:
    type: equations
    variables:
      k: k0 * exp(-8750 K / T)
      Tc: 350 K - chiller
    states:
      CA: {initial: 0.5 mol/L, rate: q/V * (1 mol/L - CA) - k*CA}
      T: {initial: 350 K, rate: q/V*(350 K - T) + dH/(rho*Cp)*k*CA + UA/(V*rho*Cp)*(Tc - T)}
valves: {chiller: 80 K}
instruments: {TIC1: R.T}
loops: {TIC1: {moves: chiller, setpoint: 350 K}}
trips: {hot: {when: R.T > 370 K, open: chiller}}
