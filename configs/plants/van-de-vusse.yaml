description: Klatt and Engell's van de Vusse reactor, in which the product B reacts on
parameters:
  k1: {value: 1.287e+12 1/h, uncertainty: 3 %, can_fail: true, description: The rate of A to B}
  k2: {value: 1.287e+12 1/h, uncertainty: 3 %, description: The rate of B to C}
  k3: {value: 9.043e+9 L/(mol*h), uncertainty: 3 %, description: The rate of A to D}
  UA: {value: 866.88 kJ/(h*K), uncertainty: 3 %, can_fail: true, description: The heat transfer}
  feed_concentration: {value: 5.1 mol/L, uncertainty: 5 %, can_fail: true, description: The feed's concentration}
  feed_temperature: {value: 104.9 °C, uncertainty: 1 K, can_fail: true, description: The feed's temperature}
scan: 0.5 s

units:
  R101:
    type: stirred_tank
    description: Cooled stirred tank, cyclopentadiene (A) to cyclopentenol (B)
    volume: 10.01 L
    density: 0.9342 kg/L
    heat_capacity: 3.01 kJ/(kg*K)
    reactions:
      - {equation: A -> B, rate: k1 * exp(-9758.3 K / T) * A, heat: 4.2 kJ/mol}
      - {equation: B -> C, rate: k2 * exp(-9758.3 K / T) * B, heat: -11 kJ/mol}
      - {equation: A -> 0.5 D, rate: k3 * exp(-8560 K / T) * A^2, heat: -41.85 kJ/mol}
    feeds:
      main: {valve: feed_valve, temperature: feed_temperature, A: feed_concentration}
    jacket: {heat_transfer: UA, volume: 5 L, heat_capacity: 2 kJ/(L*K), duty: -cooler}

valves:
  feed_valve: {flow: 350 L/h, lag: 2 s}
  cooler: {flow: 8500 kJ/h, lag: 2 s, description: jacket cooler}

instruments:
  TIC101: {description: Reactor temperature, measures: R101.T, unit: °C, range: [50, 200], noise: 0.05 K, lag: 2 s}
  TI102: {description: Jacket temperature, measures: R101.Tj, unit: °C, range: [0, 200], noise: 0.05 K, lag: 2 s}
  TI103: {description: Feed temperature, measures: feed_temperature, unit: °C, range: [50, 200], noise: 0.05 K}
  FIC101: {description: Feed flow, measures: feed_valve, unit: L/h, noise: 0.5 L/h}
  AI101: {description: Concentration of B, measures: R101.B, range: [0, 2.5], noise: 0.005 mol/L, period: 30 s}

loops:
  TIC101: {moves: cooler, setpoint: 114.194 °C, action: direct, gain: 20, reset: 4 min}
  FIC101: {moves: feed_valve, setpoint: 142.04 L/h, action: reverse, gain: 0.15, reset: 3 s}

trips:
  high temperature: {when: R101.T > 120 °C, close: [feed_valve], open: [cooler]}

supervisor:
  moves: {TIC101.SP: [100 °C, 116 °C], FIC101.SP: [0 L/h, 200 L/h]}
  safe: {TIC101.SP: 100 °C, FIC101.SP: 0 L/h}
  product: R101.outflow * R101.B
  product_unit: mol/h
  product_name: B
