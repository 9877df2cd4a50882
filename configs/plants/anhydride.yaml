description: A laboratory stirred tank in which acetic anhydride reacts with water. It has no jacket
parameters:  # first guesses, for `exotherm fit` to improve
  k25: {value: 0.16 1/min, uncertainty: 80 %, varies: false, can_fail: true, description: The rate constant at 25 °C}
  activation_energy: {value: 45 kJ/mol, uncertainty: 30 %}
  holdup: {value: 567 ml, uncertainty: 20 %}
  heat_loss: {value: 2 W/K, uncertainty: 80 %, description: The heat transfer to the room}
  room_temperature: {value: 21 °C, uncertainty: 3 K}
  wall_heat_capacity: {value: 1 kJ/K, uncertainty: 80 %}
  wall_heat_transfer: {value: 20 W/K, uncertainty: 80 %}
  thermometer_lag: {value: 2 min, uncertainty: 90 %}
  conductivity: {value: 1200 uS/cm, uncertainty: 30 %, description: The conductivity of 1 mol/L of acid}
  water_conductivity: {value: 50 uS/cm, uncertainty: 80 %}
  conductivity_lag: {value: 1 min, uncertainty: 90 %}
  # Each feed goes a share of the way from the bath's temperature to the room's, and its thermometer has an offset.
  water_line: {loss: {value: 10 %, uncertainty: 80 %}, offset: {value: 0 K, uncertainty: 2 K}}
  anhydride_line: {loss: {value: 10 %, uncertainty: 80 %}, offset: {value: 0 K, uncertainty: 2 K}}
scan: 0.5 s

units:
  R200:
    type: stirred_tank
    description: Stirred tank with an overflow
    volume: holdup
    heat_capacity: 4.1 kJ/(L*K)
    reactions:
      - equation: anhydride -> 2 acid  # water is in large excess
        rate: k25 * exp(activation_energy / 8.314 J/(mol*K) * (1 / 25 °C - 1 / T)) * anhydride
        heat: -56.6 kJ/mol
    feeds:
      water: {valve: P100, temperature: B400.water}
      anhydride: {valve: P120, temperature: B400.anhydride, anhydride: 1.082 g/ml / 102.09 g/mol}
    wall: {heat_capacity: wall_heat_capacity, heat_transfer: wall_heat_transfer}
    heat_loss: {heat_transfer: heat_loss, ambient: room_temperature}
  B400:
    type: equations
    description: The bath that warms the feeds. Its heater and size are assumed
    states:
      T: {initial: 27 °C, rate: (heater - 25 W/K * (T - 15 °C)) / 20 kJ/K}
      water: {initial: 27 °C, rate: (T - water_line.loss * (T - room_temperature) - water) / 1 min}
      anhydride: {initial: 27 °C, rate: (T - anhydride_line.loss * (T - room_temperature) - anhydride) / 1 min}

valves:
  P100: {flow: 350 ml/min, description: water pump}
  P120: {flow: 75 ml/min, description: anhydride pump}
  heater: {flow: 2 kW, description: bath heater}

instruments:
  TI200:
    {description: Tank temperature, measures: R200.T, unit: °C, range: [0, 150], noise: 0.05 K, resolution: 0.25 K,
     lag: thermometer_lag, aliases: [T200_PV]}
  QI210:
    {description: Conductivity, unit: uS/cm, range: [0, 2000], noise: 10 uS/cm, lag: conductivity_lag, aliases: [Q210_PV],
     measures: (water_conductivity + conductivity * sqrt(R200.acid / 1 mol/L)) * (1 + (R200.T - 25 °C) / 50 K)}
  FIC100: {description: Water flow, measures: P100, unit: ml/min, noise: 1 ml/min, aliases: [P100_Flow]}
  FIC120: {description: Anhydride flow, measures: P120, unit: ml/min, noise: 0.05 ml/min, aliases: [P120_Flow]}
  TI151:
    {description: Water temperature, measures: B400.water + water_line.offset, unit: °C, noise: 0.1 K,
     aliases: [T151_PV]}
  TI150:
    {description: Anhydride temperature, measures: B400.anhydride + anhydride_line.offset, unit: °C, noise: 0.1 K,
     aliases: [T150_PV]}
  TIC400: {description: Bath temperature, measures: B400.T, unit: °C, range: [0, 150], aliases: [T400_PV]}

loops:
  FIC100: {moves: P100, setpoint: 180 ml/min, action: reverse, gain: 0.1, reset: 2 s}
  FIC120: {moves: P120, setpoint: 14.8 ml/min, action: reverse, gain: 0.5, reset: 2 s}
  TIC400: {moves: heater, setpoint: 27 °C, setpoint_range: [20 °C, 50 °C], action: reverse, gain: 20, reset: 3 min}

trips:
  high temperature: {when: R200.T > 60 °C, close: [P120, heater]}

starts:
  design: {steady: true}
  water: {R200.T: 27 °C, R200.Tw: 27 °C, R200.anhydride: 0, R200.acid: 0}

supervisor:
  moves: {FIC120.SP: [0 ml/min, 20 ml/min], TIC400.SP: [20 °C, 42 °C]}
  safe: {FIC120.SP: 0 ml/min, TIC400.SP: 20 °C}
  product: R200.outflow * R200.acid
  product_name: acetic acid
