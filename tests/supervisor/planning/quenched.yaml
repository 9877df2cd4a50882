description: A tank with three setpoints, one of which is safer when it is higher, and a trip on its level
units:
  R1:
    type: stirred_tank
    volume: 2 m3
    heat_capacity: 4 kJ/(L*K)
    outlet: 60 L/min * sqrt(level / 50 %)
    initial: {volume: 1 m3, temperature: 60 degC}
    reactions:
      - {equation: A -> B, rate: 0.2 / 1 min * exp(5000 K * (1 / 60 degC - 1 / T)) * A, heat: -80 kJ/mol}
    feeds:
      main: {valve: FV1, temperature: 40 degC, A: 3 mol/L}
      quench: {valve: FV2, temperature: 20 degC}
    jacket: {valve: TV3, heat_transfer: 9 kW/K, volume: 100 L, supply: 15 degC}
valves:
  FV1: {flow: 120 L/min}
  FV2: {flow: 60 L/min}
  TV3: {flow: 300 L/min}
instruments:
  FIC1: {measures: FV1, unit: L/min, noise: 0.1 L/min}
  FIC2: {measures: FV2, unit: L/min, noise: 0.1 L/min}
  TIC3: {measures: R1.T, unit: degC, noise: 0.05 K}
  LI4: {measures: R1.level, noise: 0.1 %}
loops:
  FIC1: {moves: FV1, setpoint: 50 L/min}
  FIC2: {moves: FV2, setpoint: 10 L/min}
  TIC3: {moves: TV3, setpoint: 60 degC}
trips:
  too hot: {when: R1.T > 70 degC, close: [FV1], open: [TV3]}
  too full: {when: R1.level > 90 %, close: [FV1]}
supervisor:
  moves: {FIC1.SP: [0 L/min, 90 L/min], FIC2.SP: [0 L/min, 40 L/min], TIC3.SP: [40 degC, 65 degC]}
  safe: {FIC1.SP: 0 L/min, FIC2.SP: 40 L/min, TIC3.SP: 40 degC}
