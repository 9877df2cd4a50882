# A slow plant: with no cooling it warms for most of a day before it runs away.
description: Styrene polymerisation in solution (Hidalgo and Brosilow)
parameters:
  Ad: 5.95e13 1/s
  Ap: {value: 1.06e7 L/(mol*s), uncertainty: 10 %}
  At: 1.25e9 L/mol/s
  f: 0.6
  hA: {value: 70 cal/(s*K), uncertainty: 15 %}
units:
  R1:
    type: stirred_tank
    volume: 3000 L
    heat_capacity: 360 cal/(L*K)
    reactions:
      - equation: I -> radicals
        rate: Ad * exp(-14897 K / T) * I
        heat: 0 J/mol
      - equation: M -> polymer
        rate: Ap * exp(-3557 K/T) * M * sqrt(2*f*Ad*exp(-14897 K/T)*I / (At*exp(-843 K/T)))
        heat: -16700 cal/mol
    feeds:
      monomer: {valve: FV1, temperature: 330 K, M: 8.6981 mol/L}
      initiator: {valve: FV2, temperature: 330 K, I: 0.5888 mol/L}
      solvent: {flow: 459 L/h, temperature: 330 K}
    jacket: {valve: CV3, heat_transfer: hA, volume: 3312.4 L, supply: 295 K, heat_capacity: 966.3 cal/L/K}
valves:
  FV1: 800 L/h
  FV2: 250 L/h
  CV3: 1500 L/h
instruments:
  TIC1: {measures: R1.T, unit: degC}
  TI2: {measures: R1.Tj, unit: degC}
  FIC1: {measures: FV1, unit: L/h}
  FIC2: {measures: FV2, unit: L/h}
  FI3: {measures: CV3, unit: L/h}
loops:
  TIC1: {moves: CV3, setpoint: 323.56 K}
  FIC1: {moves: FV1, setpoint: 378 L/h}
  FIC2: {moves: FV2, setpoint: 108 L/h}
trips:
  hot: {when: R1.T > 345 K, close: [FV1, FV2], open: [CV3]}
supervisor:
  product: R1.outflow * R1.polymer
