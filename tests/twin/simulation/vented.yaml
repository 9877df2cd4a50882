description: A tank that gives off gas, with a pressure loop, a bursting disk and a level cascade
units:
  R1:
    type: stirred_tank
    volume: 8 m³
    heat_capacity: 3.9 MJ/(m³·K)
    initial: {volume: 5 m³}
    reactions:
      - {equation: "diazo -> phenol + N2", rate: 2e13 1/s * exp(-105 kJ/mol/(R*T)) * diazo, heat: -150 kJ/mol}
    feeds:
      f: {valve: FV1, temperature: 5 °C, diazo: 2.5 M}
    outlet: LV2
    jacket: {valve: TV3, supply: 25 °C, heat_transfer: 700 W/m²K * 18 m², volume: 600 L}
    headspace:
      volume: 1 m³
      gases: [N2]
      pressure: 0.5 barg
      vent: PV4 * sqrt(max(P - 1 atm, 0) / (1 bar))
      relief: {type: disk, opens_at: 6 barg, diameter: 4 in, molar_mass: 28 g/mol}
valves: {FV1: 8 m³/h, LV2: 10 m³/h, TV3: 30 m³/h, PV4: 600 Nm³/h}
instruments:
  TIC1: {measures: R1.T, unit: °C}
  TIC3: {measures: R1.Tj, unit: °C}
  FIC1: {measures: FV1, unit: m³/h}
  FIC2: {measures: LV2, unit: m³/h}
  LIC2: R1.level
  PIC4: {measures: R1.P, unit: barg}
loops:
  TIC1: {moves: TIC3.SP, setpoint: 70 °C}
  TIC3: {moves: TV3}
  FIC1: {moves: FV1, setpoint: 4 m³/h}
  LIC2: {moves: FIC2.SP, setpoint: 60 %}
  FIC2: {moves: LV2}
  PIC4: {moves: PV4, setpoint: 0.5 barg}
trips:
  hot: {when: R1.T > 90 °C, close: [FV1], open: [TV3]}
  pressure: {when: R1.P > 3 barg, close: [FV1], open: [PV4]}
