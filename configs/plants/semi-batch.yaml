description: A 3 m³ vessel into which a drum of acetic anhydride is dosed. Cold or unstirred, the feed builds up
parameters:
  k60: {value: 0.012 L/(mol*min), uncertainty: 10 %, can_fail: true, description: The rate constant at 60 °C}
  UA: {value: 9 kW/K, uncertainty: 10 %, can_fail: true, description: The heat transfer of the full vessel}
  coolant_temperature: {value: 10 °C, uncertainty: 2 K, can_fail: true, description: The coolant's temperature}
  charge: 1200 L
scan: 0.5 s

units:
  R101:
    type: stirred_tank
    description: Jacketed vessel with a heel of hot, dilute acetic acid
    volume: 3 m3
    heat_capacity: 2.9 kJ/(L*K)
    outlet: none
    initial: {volume: 1.4 m3, temperature: 60 °C, water: 30 mol/L, acid: 8 mol/L}
    reactions:
      - equation: anhydride + water -> 2 acid
        rate: k60 * exp(9000 K * (1 / 60 °C - 1 / T)) * anhydride * water
        heat: -56.6 kJ/mol
    feeds:
      dose: {from: D101}
      heel: {valve: XV102, temperature: 60 °C, water: 30 mol/L, acid: 8 mol/L, mixes_at_once: true}
    jacket: {valve: coolant_valve, supply: coolant_temperature, volume: 400 L, heat_transfer: UA}
    agitator: {speed: A101, mixing_time: 20 s}
    headspace:
      volume: 600 L
      vapour: {boiling_point: 103 °C, latent_heat: 40 kJ/mol}
      vent: 100 mol/(min*bar) * (P - 1 atm)
      relief: {type: valve, opens_at: 1.5 barg, diameter: 50 mm}
  D101:
    type: stirred_tank
    area: R101
    description: Dosing drum, which holds one batch's anhydride
    volume: 1.25 m3
    heat_capacity: 2.9 kJ/(L*K)
    outlet: feed_valve * XV101 * P101
    initial: {volume: charge, temperature: 20 °C, anhydride: 10.6 mol/L}

disturbances:
  UA: {when_down: The jacket is fouling}

valves:
  feed_valve: {flow: 2 m3/h, lag: 2 s, fails: shut}
  coolant_valve: {flow: 30 m3/h, lag: 3 s, opening: 0 %, fails: open}

on_off_valves:
  XV101: {description: Dosing shut-off, stroke_time: 4 s, initial: open, permissive: A101.Running and LI101.PV > 20 %}
  XV102: {description: Heel charging valve, flow: 12 m3/h, stroke_time: 6 s}

motors:
  P101: {type: pump, description: Dosing pump, initial: running, permissive: XV101.ZSO}
  A101: {type: agitator, description: Agitator, run_up: 10 s, run_down: 20 s, initial: running}

switches:
  LSHH103: {description: Reactor level switch, when: R101.level > 95 %}
  HS100: {description: Emergency stop}

transmitters:
  TT104: {description: Trip temperature, measures: R101.T, redundancy: 3, unit: °C, range: [0, 160], lag: 2 s}
  PT105: {description: Trip pressure, measures: R101.P, redundancy: 2, unit: barg, range: [-1, 4], noise: 0.002 bar}

instruments:
  TIC101: {description: Reactor temperature, measures: R101.T, unit: °C, range: [0, 160], noise: 0.05 K, lag: 4 s}
  TIC102: {description: Jacket temperature, measures: R101.Tj, unit: °C, range: [0, 160], noise: 0.05 K, lag: 4 s}
  TI103: {description: Coolant supply temperature, measures: R101.supply, unit: °C, range: [-10, 50], noise: 0.05 K}
  FIC101: {description: Dosing rate, measures: D101.outflow, unit: m3/h, range: [0, 2], noise: 0.004 m3/h}
  FI102: {description: Coolant flow, measures: coolant_valve, unit: m3/h, noise: 0.05 m3/h}
  LI101: {description: Reactor level, measures: R101.level, noise: 0.2 %}
  LI102: {description: Drum level, measures: D101.level, noise: 0.1 %}
  PI101: {description: Reactor pressure, measures: R101.P, unit: barg, range: [-1, 4], noise: 0.002 bar}
  SI101: {description: Agitator speed, measures: R101.agitator, noise: 0.3 %}

loops:
  TIC101: {moves: TIC102.SP, setpoint: 60 °C, action: reverse, gain: 8, reset: 8 min}
  TIC102: {moves: coolant_valve, setpoint_range: [10 °C, 70 °C], action: direct, gain: 4, reset: 1.5 min}
  FIC101: {moves: feed_valve, setpoint: 1 m3/h, action: reverse, gain: 20, reset: 3 s}

calculations:
  D101.Empty: {description: The drum is empty, value: LI102.PV < 2 %, range: [0, 100]}
  Truth.Unreacted:
    description: True anhydride in the reactor, mixed in or not
    value: R101.amount.anhydride
    unit: kmol
    range: [0, 15]
  Truth.MTSR:
    description: True temperature that the unreacted anhydride would bring with no cooling
    value: R101.T + R101.amount.anhydride * 56.6 kJ/mol / (R101.volume * R101.heat_capacity)
    unit: °C
    range: [0, 160]

trips:
  high temperature:
    when: TT104.PV >= 80 °C
    vote: 2oo3
    delay: 1 s
    hazard: R101.T > 95 °C  # the batch is about to boil
    close: [feed_valve, XV101]
    open: [coolant_valve]
    stop: [P101]
  high pressure:
    when: PT105.PV >= 1 barg
    vote: 1oo2
    on_bad: ignore
    hazard: R101.P > 1.5 barg  # the relief valve lifts
    close: [feed_valve, XV101, XV102]
    open: [coolant_valve]
    stop: [P101]
  high level: {when: LSHH103.PV, delay: 2 s, bypass: 30 min, close: [XV101, XV102], stop: [P101]}
  agitator stopped:
    {when: not A101.Running, permissive: not XV101.ZSC, delay: 5 s, bypass: 10 min, close: [XV101], stop: [P101]}
  pump dead-headed: {when: P101.Running and XV101.ZSC, delay: 10 s, latch: false, stop: [P101]}
  emergency stop: {when: HS100.PV, close: [feed_valve, XV101, XV102], open: [coolant_valve], stop: [P101]}

sequences:
  Batch:
    description: Charge the heel, dose the drum, let it react, and cool
    permissive: LI101.PV < 5 % and LI102.PV > 90 %
    steps:
      charge: {set: {XV102: open}, until: LI101.PV > 46 %, timeout: 15 min}
      stir: {set: {XV102: shut, A101: run}, wait: 1 min, until: A101.Running and XV102.ZSC, timeout: 2 min}
      control temperature:
        set: {TIC101.SP: 60 °C, TIC101.MODE: AUTO, TIC102.MODE: CAS}
        until: TIC101.PV > 55 °C
        timeout: 10 min
      line up: {set: {XV101: open, P101: run}, until: XV101.ZSO and P101.Running, timeout: 30 s}
      dose: {set: {FIC101.SP: 1 m3/h, FIC101.MODE: AUTO}, until: LI102.PV < 1 %, timeout: 4 h}
      react: {set: {FIC101.MODE: MAN, FIC101.OP: 0 %, P101: stop, XV101: shut}, wait: 30 min}
      cool: {set: {TIC101.SP: 25 °C}, until: TIC101.PV < 30 °C, timeout: 3 h}
    hold_when: P101.Fault or A101.Fault or XV101.Fault or XV102.Fault
    on_hold: {FIC101.MODE: MAN, FIC101.OP: 0 %, P101: stop, XV101: shut, XV102: shut}
    on_abort: {TIC101.SP: 25 °C}

alarms:  # the flow stops when the drum runs dry, and that is no fault
  FIC101.DEV:
    {below: -0.1 m3/h, above: 0.1 m3/h, delay: 20 s, unless: [SIS.Tripped, FIC101.MODE = MAN, D101.Empty = 100]}

starts:
  hot: {}
  cold: {R101.T: 15 °C, R101.Tj: 15 °C, R101.gas_pressure: 0.99 bar}
  empty:
    {R101.volume: 0 L, R101.T: 15 °C, R101.Tj: 15 °C, R101.gas_pressure: 0.99 bar, XV101: shut, P101: stopped,
     A101: stopped, TIC101.MODE: MAN, TIC102.MODE: MAN, FIC101.MODE: MAN}

supervisor:
  moves: {TIC101.SP: [45 °C, 68 °C], FIC101.SP: [0 m3/h, 1.3 m3/h]}
  safe: {TIC101.SP: 60 °C, FIC101.SP: 0 m3/h}
  product: R101.made.acid
  product_unit: kmol/h
  product_name: acetic acid
