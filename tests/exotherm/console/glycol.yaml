# A plant as a user might write it, with names and units that no bundled one has.
units:
  V-1:
    type: stirred_tank
    volume: 2 m3
    heat_capacity: 4 kJ/(L*K)
    reactions:
      - {equation: oxide -> glycol, rate: 16.96e12 1/h * exp(-9059 K / T) * oxide, heat: -84 kJ/mol}
    feeds: {oxide feed: {valve: FV2, temperature: 24 degC, oxide: 2.9 mol/L}}
    jacket: {valve: TV1, heat_transfer: 12 kW/K, volume: 200 L, supply: 15 degC}
valves:
  FV2: {flow: 20 m3/h, description: oxide valve}
  TV1: {flow: 40 m3/h, description: water valve}
instruments:
  TC-1: {measures: V-1.T, unit: degC}
  FC-2: {measures: FV2, unit: m3/h}
  LI-3: {measures: V-1.level}
loops:
  TC-1: {moves: TV1, setpoint: 59 degC}
  FC-2: {moves: FV2, setpoint: 12 m3/h}
trips:
  too hot: {when: V-1.T > 72 degC, close: [FV2], open: [TV1]}
starts:
  design: {steady: true}
