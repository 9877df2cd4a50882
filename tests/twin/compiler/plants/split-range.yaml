description: After Cott and Macchietto's batch, heated and cooled in split range
units:
  R1:
    type: stirred_tank
    volume: 1560 L
    heat_capacity: 1.9 kJ/kg.K
    density: 1000 kg/m³
    initial: {temperature: 20 C, A: 7.7 kmol/m3, B: 7.7 kmol/m3}
    reactions:
      - equation: A + B -> C
        rate: 1.56 m3/(kmol min) * exp(20.9057 - 10000 K / T) * A * B
        heat: -41840 kJ/kmol
      - equation: A + C -> D
        rate: 1.56 m3/kmol/min * exp(38.9057 - 17000 K / T) * A * C
        heat: -25105 kJ/kmol
    jacket:
      valve: cold
      supply: 20 C
      heating: {valve: hot, supply: 120 C}
      volume: 0.69 m3
      heat_capacity: 1.88 kJ/L/K
      heat_transfer: 680 W/m2K * 6.24 m2
valves:
  cold: {flow: 20 m3/h, command: 100 % - 2 * TIC2.OP}
  hot: {flow: 20 m3/h, command: 2 * TIC2.OP - 100 %}
instruments:
  TIC1: {measures: R1.T, unit: C}
  TIC2: {measures: R1.Tj, unit: C}
loops:
  TIC1: {moves: TIC2.SP, setpoint: 90 C}
  TIC2: {}
trips:
  hot: {when: R1.T > 110 C, open: cold, close: hot}
