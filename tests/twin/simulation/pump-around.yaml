description: A tank that makes P, cooled through a pump-around
units:
  R1:
    type: stirred_tank
    volume: 5 m3
    density: 950 kg/m3
    heat_capacity: 2.5 kJ/kg/K
    reactions:
      - {equation: A + 2 B -> P, rate: 5e5 m3/kmol/s * exp(-65 kJ/mol / (R*T)) * A * B, heat: -120 MJ/kmol}
    feeds:
      a: {valve: FV1, temperature: 25 degC, A: 6 kmol/m3}
      b: {valve: FV2, temperature: 25 degC, B: 12 kmol/m3}
      back: {from: E1.hot}
  E1:
    type: exchanger
    heat_transfer: 25 kW/K
    hot: {from: R1, flow: 60 m3/h, holdup: 100 L}
    cold: {valve: TV3, temperature: 20 degC, holdup: 150 L, heat_capacity: 4.18 kJ/L/K}
valves:
  FV1: 4 m3/h
  FV2: {flow: 5 m3/h, command: FIC1.PV / (5 m3/h) * 1.05}
  TV3: {flow: 40 m3/h, curve: equal percentage}
instruments:
  TIC1: {measures: R1.T, unit: degC, lag: 15 s, dead_time: 3 s}
  FIC1: {measures: FV1, unit: m3/h}
  FI2: {measures: FV2 * 1100 kg/m3, unit: t/h}
  TI3: {measures: E1.hot.T, unit: degC}
loops:
  TIC1: {moves: TV3, setpoint: 80 degC}
  FIC1: {moves: FV1, setpoint: 2 m3/h}
trips:
  hot: {when: TIC1.PV > 100 degC, close: [FV1, FV2], open: [TV3]}
