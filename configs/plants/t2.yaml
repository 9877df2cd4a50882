description: The batch reactor that exploded at T2 Laboratories in 2007, as Fogler's textbook models it
parameters:
  k1: {value: 4e+14 L/(mol*h), uncertainty: 5 %, can_fail: true, description: The rate of the wanted reaction}
  k2: {value: 1e+84 1/h, uncertainty: 20 %, description: The rate of the solvent's decomposition}
  UA: {value: 2770 kJ/(h*K), uncertainty: 10 %, can_fail: true, description: The heat transfer}
  R: 8.31 J/(mol*K)  # as the model rounds it, which matters at these activation energies
scan: 0.5 s

units:
  R101:
    type: stirred_tank
    description: Methylcyclopentadiene (A) and sodium (B) in diglyme (S), which decomposes when hot
    volume: 4 m3
    heat_capacity: 12.6 MJ/K
    outlet: none
    initial: {temperature: 422 K, A: 4.3 mol/L, B: 5.1 mol/L, S: 3 mol/L}
    reactions:
      - {equation: A + B -> salt + 0.5 gas, rate: k1 * exp(-128 kJ/mol / (R * T)) * A * B, heat: -45.4 kJ/mol}
      - {equation: S -> 3 gas, rate: k2 * exp(-800 kJ/mol / (R * T)) * S, heat: -320 kJ/mol}
    jacket: {temperature: 100 °C, heat_transfer: UA * cooling_water}  # water boils in it
    headspace:
      volume: 5 m3
      pressure: 4.4 atm
      thermal_expansion: false
      vent: if(gas_made < 11400 mol/h, gas_made, 3360 mol/(h*atm) * (P - 1 atm))
      relief: {type: disk, opens_at: 28.2 atm, conductance: 53600 mol/(h*atm)}

valves:
  cooling_water: {flow: 100 %, lag: 5 s, opening: 0 %}  # the share of the jacket that is wet

instruments:
  TIC101: {description: Reactor temperature, measures: R101.T, unit: °C, range: [100, 350], noise: 0.1 K, lag: 5 s}
  PI101: {description: Reactor pressure, measures: R101.P, unit: barg, range: [0, 50], noise: 0.01 bar}

loops:
  TIC101: {moves: cooling_water, setpoint: 455 K, action: direct, gain: 50, reset: 10 min}

trips:
  high temperature: {when: R101.T > 476 K, open: [cooling_water]}
  high pressure: {when: R101.P > 10 barg, open: [cooling_water]}

alarms:  # even a healthy batch outruns its cooling for a while
  TIC101.HI: {above: 471 K, deadband: 1 K, message: The batch is hotter than a healthy one gets. Check the cooling.}

supervisor:
  moves: {TIC101.SP: [140 °C, 185 °C]}
  safe: {TIC101.SP: 140 °C}
  product: R101.made.salt
  product_unit: kmol/h
  product_name: salt
