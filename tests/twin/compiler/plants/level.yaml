description: After Luyben's stirred tank with level control, in US units
parameters:
  alpha: 7.08e10 1/hr
  E: 30000 Btu/lbmol
  R: 1.99 Btu/(lbmol*degR)
units:
  R1:
    type: stirred_tank
    volume: 80 ft3
    density: 50 lb/ft3
    heat_capacity: 0.75 Btu/(lb*°F)
    outlet: LV1
    reactions:
      - {equation: A -> B, rate: alpha * exp(-E / (R * T)) * A, heat: -30000 Btu/lbmol}
    feeds:
      feed: {flow: 40 ft3/hr, temperature: 530 °R, A: 0.5 lb-mol/ft3}
    jacket: {valve: TV1, supply: 70 °F, volume: 3.85 ft3, heat_transfer: 150 Btu/(hr ft2 °F) * 250 ft2 * 80 / 48, heat_capacity: 62.3 Btu/(ft3 °F)}
valves:
  LV1: 100 ft3/hr
  TV1: {flow: 150 ft3/hr, curve: equal percentage, stroke_time: 10 s}
instruments:
  TC1: {measures: R1.T, unit: °F}
  LC1: R1.level
loops:
  TC1: {moves: TV1, setpoint: 140 °F}
  LC1: {moves: LV1, setpoint: 60 %}
trips:
  hot: {when: R1.T > 180 °F, open: TV1}
