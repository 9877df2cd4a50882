description: A textbook stirred tank, run at its unstable middle steady state
notes: >-
  The reactor is a jacketed stirred tank in which A reacts to B. It is unstable without control. More feed or a higher
  temperature makes more product and more heat, and leaves less cooling in reserve. A deep feed cut is safe only with a
  lower temperature setpoint. A cold reactor under full feed fills with A, which can run away when it warms. Feed
  concentration and feed temperature are not measured.
# A setting such as `plant: {reactor: {volume_l: 120}}` changes any of these. A bare number is in the unit shown.
# The supervisor learns those with an `uncertainty` from the measurements, as it does the `variation` below.
parameters:
  reactor:
    volume_l: 100 L                           # V
    feed_concentration_mol_l: 1.0 mol/L       # CAf
    feed_temperature_k: 350 K                 # Tf
    pre_exponential_per_min: 7.2e+10 1/min    # k0, in k = k0 * exp(-E/R / T)
    activation_temperature_k: 8750 K          # E/R
    reaction_heat_j_mol: {value: 50000 J/mol, uncertainty: 10 %, varies: false}  # -dH
    heat_capacity_j_l_k: 239 J/(L*K)          # rho * Cp
    heat_transfer_j_min_k: 50000 J/(min*K)    # UA
    wall_heat_capacity_j_k: {value: 0 J/K, uncertainty: 6000 J/K, varies: false}  # a wall between contents and jacket
    feed_wander_percent: 0 %                  # the feed concentration's standard deviation, over 10 min
  jacket:
    volume_l: {value: 20 L, uncertainty: 50 %, varies: false}  # Vj, with the pipes and steel that follow it
    heat_capacity_j_l_k: 4180 J/(L*K)         # rho_c * Cp_c
    coolant_temperature_k: 290 K              # Tc
    # The share of the resistance that goes as coolant flow^-0.8.
    film_share: {value: 0, uncertainty: 0.1, varies: false}
  design_point:                               # a run starts here; the coolant flow follows from the heat balance
    temperature_k: 350 K
    feed_l_min: 100 L/min
  valves:
    feed_max_l_min: 150 L/min
    coolant_max_l_min: 200 L/min
    lag_s: {value: 1 s, uncertainty: 1 s, varies: false}
    coolant_rangeability: 1                   # 1 is linear, and 50 equal percentage
  instruments:                                # noise is one standard deviation
    temperature_lag_s: {value: 1 s, uncertainty: 1 s, varies: false}
    temperature_noise_k: 0.05 K
    flow_noise_l_min: 0.3 L/min
    analyser_noise_mol_l: 0.005 mol/L
    analyser_period_s: 60 s
    jacket_span_k: 100 K                      # TIC102's range, which begins 20 K below the coolant
    dead_time_s: 0 s                          # on every reading
    noise_correlation_s: 0 s                  # half of the noise's variance has this correlation time
    temperature_resolution_k: 0 K             # readings are rounded to these
    flow_resolution_l_min: 0 L/min
  control:
    scan_s: 0.1 s
    tic101:                                   # reactor temperature; its output is the jacket's setpoint
      gain: 6                                 # K per K
      reset_min: 3 min
      derivative_min: 0 min
      filter_s: 0.5 s
      sp_low: 300 K
      sp_high: 358 K
      sp_ramp_per_min: 5 K/min                # 0 for no ramp
      op_low: 285 K
      op_high: 330 K
    tic102:                                   # jacket temperature; its output is the coolant valve
      gain: 20                                # % per K
      reset_min: 0.3 min
      derivative_min: 0 min
      filter_s: 0 s
      sp_low: 285 K
      sp_high: 330 K
      sp_ramp_per_min: 0 K/min
      op_low: 0 %
      op_high: 100 %
    fic101:                                   # feed flow; its output is the feed valve
      gain: 0.4                               # % per L/min
      reset_min: 0.02 min
      derivative_min: 0 min
      filter_s: 0 s
      sp_low: 0 L/min
      sp_high: 150 L/min
      sp_ramp_per_min: 0 L/min/min
      op_low: 0 %
      op_high: 100 %
  startup:                                    # how fast the start-up sequence raises the working setpoints
    temperature_ramp_k_min: 3 K/min
    temperature_lead_k: 2 K                   # the ramp waits when it is this far ahead of the reactor
    feed_ramp_l_min_per_min: 8 L/min/min
  trip:                                       # on the true temperature
    temperature_k: 360 K
    rate_k_min: 20 K/min                      # measured over 1 s ...
    rate_above_k: 345 K                       # ... while hotter than this
  supervisor_limits:                          # the setpoints that the supervisor may write
    temperature_low_k: 315 K
    temperature_high_k: 352 K
    feed_low_l_min: 0 L/min
    feed_high_l_min: 120 L/min
  variation:                                  # what a seed draws when a scenario says `variation: true`
    feed_concentration_low_percent: -10 %
    feed_concentration_high_percent: 4 %
    feed_temperature_low_k: -5 K
    feed_temperature_high_k: 4 K
    ramp_min: 2 min                           # the two above arrive over this time
    catalyst_activity_percent: 3 %            # a hidden error in k0, either way
    heat_transfer_percent: 2 %                # a hidden error in UA, either way

scan: control.scan_s

units:
  R101:
    type: stirred_tank
    area: Reactor
    description: Jacketed stirred tank, A to B
    volume: reactor.volume_l
    heat_capacity: reactor.heat_capacity_j_l_k
    reactions:
      - equation: A -> B
        rate: reactor.pre_exponential_per_min * exp(-reactor.activation_temperature_k / T) * A
        heat: -reactor.reaction_heat_j_mol
    feeds:
      main: {valve: feed_valve, temperature: reactor.feed_temperature_k, A: reactor.feed_concentration_mol_l}
    jacket:
      valve: coolant_valve
      supply: jacket.coolant_temperature_k
      volume: jacket.volume_l
      heat_capacity: jacket.heat_capacity_j_l_k
      heat_transfer: reactor.heat_transfer_j_min_k
      film_share: jacket.film_share
    wall: {heat_capacity: reactor.wall_heat_capacity_j_k}

disturbances:
  heat_transfer:
    variation: [-variation.heat_transfer_percent, variation.heat_transfer_percent]
  catalyst_activity:
    variation: [-variation.catalyst_activity_percent, variation.catalyst_activity_percent]
  feed_concentration:
    variation: [variation.feed_concentration_low_percent, variation.feed_concentration_high_percent]
    arrives_over: variation.ramp_min
    wander: reactor.feed_wander_percent
    wander_time: 10 min
  feed_temperature:
    variation: [variation.feed_temperature_low_k, variation.feed_temperature_high_k]
    arrives_over: variation.ramp_min

valves:
  coolant_valve: {flow: valves.coolant_max_l_min, lag: valves.lag_s, rangeability: valves.coolant_rangeability}
  feed_valve: {flow: valves.feed_max_l_min, lag: valves.lag_s}

instruments:
  TIC101:
    description: Reactor temperature
    measures: R101.T
    unit: K
    range: [jacket.coolant_temperature_k - 20 K, trip.temperature_k + 110 K]
    noise: instruments.temperature_noise_k
    lag: instruments.temperature_lag_s
    resolution: instruments.temperature_resolution_k
    dead_time: instruments.dead_time_s
    noise_correlation: instruments.noise_correlation_s
  TIC102:
    description: Jacket temperature
    measures: R101.Tj
    unit: K
    range: [jacket.coolant_temperature_k - 20 K, jacket.coolant_temperature_k - 20 K + instruments.jacket_span_k]
    noise: instruments.temperature_noise_k
    lag: instruments.temperature_lag_s
    resolution: instruments.temperature_resolution_k
    dead_time: instruments.dead_time_s
    noise_correlation: instruments.noise_correlation_s
  TI103:
    description: Coolant supply temperature
    measures: R101.supply
    unit: K
    range: [jacket.coolant_temperature_k - 20 K, jacket.coolant_temperature_k + 30 K]
    noise: instruments.temperature_noise_k
    lag: instruments.temperature_lag_s
    resolution: instruments.temperature_resolution_k
    dead_time: instruments.dead_time_s
    noise_correlation: instruments.noise_correlation_s
  FIC101:
    description: Feed flow
    measures: feed_valve
    unit: L/min
    range: [0, valves.feed_max_l_min]
    noise: instruments.flow_noise_l_min
    resolution: instruments.flow_resolution_l_min
    dead_time: instruments.dead_time_s
    noise_correlation: instruments.noise_correlation_s
  FI102:
    description: Coolant flow
    measures: coolant_valve
    unit: L/min
    range: [0, valves.coolant_max_l_min]
    noise: instruments.flow_noise_l_min
    resolution: instruments.flow_resolution_l_min
    dead_time: instruments.dead_time_s
    noise_correlation: instruments.noise_correlation_s
  AI101:
    description: Concentration of A
    measures: R101.A
    unit: mol/L
    range: [0, 1.5 * reactor.feed_concentration_mol_l]
    noise: instruments.analyser_noise_mol_l
    period: instruments.analyser_period_s
    dead_time: instruments.dead_time_s
    noise_correlation: instruments.noise_correlation_s

loops:
  TIC101:
    moves: TIC102.SP
    action: reverse
    setpoint: design_point.temperature_k
    gain: control.tic101.gain
    reset: control.tic101.reset_min
    derivative: control.tic101.derivative_min
    filter: control.tic101.filter_s
    ramp: control.tic101.sp_ramp_per_min
    setpoint_range: [control.tic101.sp_low, control.tic101.sp_high]
    output_range: [control.tic101.op_low, control.tic101.op_high]
    startup_ramp: startup.temperature_ramp_k_min
    startup_lead: startup.temperature_lead_k
  TIC102:
    moves: coolant_valve
    action: direct
    gain: control.tic102.gain
    reset: control.tic102.reset_min
    derivative: control.tic102.derivative_min
    filter: control.tic102.filter_s
    ramp: control.tic102.sp_ramp_per_min
    setpoint_range: [control.tic102.sp_low, control.tic102.sp_high]
    output_range: [control.tic102.op_low, control.tic102.op_high]
  FIC101:
    moves: feed_valve
    action: reverse
    setpoint: design_point.feed_l_min
    gain: control.fic101.gain
    reset: control.fic101.reset_min
    derivative: control.fic101.derivative_min
    filter: control.fic101.filter_s
    ramp: control.fic101.sp_ramp_per_min
    setpoint_range: [control.fic101.sp_low, control.fic101.sp_high]
    output_range: [control.fic101.op_low, control.fic101.op_high]
    startup_ramp: startup.feed_ramp_l_min_per_min

modules:
  R101: Reactor performance, from measurements

calculations:
  R101.Production:
    description: B leaving the reactor, from the feed flow, the analyser and the design feed concentration
    value: max(FIC101.PV, 0) * max(reactor.feed_concentration_mol_l - AI101.PV, 0)
    unit: mol/min
    range: [0, 1.5 * reactor.feed_concentration_mol_l * valves.feed_max_l_min]
  R101.Margin:
    description: Measured distance below the trip temperature
    value: trip.temperature_k - TIC101.PV
    unit: K
    range: [-110 K, trip.temperature_k - jacket.coolant_temperature_k + 20 K]
  Truth.Production:
    description: True flow of B leaving the reactor
    value: R101.outflow * R101.B
    unit: mol/min
    range: [0, 1.5 * reactor.feed_concentration_mol_l * valves.feed_max_l_min]

trips:
  high temperature:
    when: R101.T >= trip.temperature_k
    open: [coolant_valve]
    close: [feed_valve]
  high rate of temperature rise:
    when: rate(R101.T) >= trip.rate_k_min and R101.T > trip.rate_above_k
    open: [coolant_valve]
    close: [feed_valve]

alarms:
  TIC101.HIHI:
    message: The reactor is about to trip on temperature. Cut the feed.
    above: trip.temperature_k - 0.3 * (trip.temperature_k - design_point.temperature_k)
    deadband: 0.5 K
  TIC101.HI:
    message: The reactor temperature is high. Lower the feed and the temperature setpoint.
    above: trip.temperature_k - 0.6 * (trip.temperature_k - design_point.temperature_k)
    deadband: 0.5 K
    delay: 1 s
  TIC101.LO:
    message: The reactor is cold and unreacted feed is building up. Cut the feed before heating it.
    below: min(supervisor_limits.temperature_low_k, design_point.temperature_k) - 5 K
    deadband: 1 K
    delay: 15 s
    unless: [SIS.Tripped, Startup.Active, FIC101.OP = 0]
  TIC101.DEV:  # the hot side only: nothing but the reaction heats, so every feed cut leaves the reactor cold
    message: The reactor is hotter than its setpoint. Check the cooling and lower the feed.
    priority: high
    above: 2.5 K
    deadband: 0.5 K
    delay: 2 s
    unless: [SIS.Tripped, Startup.Active, TIC101.MODE = MAN]
  FIC101.DEV:
    message: The feed flow is off its setpoint. Check the feed valve.
    below: -valves.feed_max_l_min / 30
    above: valves.feed_max_l_min / 30
    deadband: valves.feed_max_l_min / 120
    delay: 15 s
  TI103.HI:
    message: The coolant supply is warm. Lower the feed.
    priority: medium
    above: jacket.coolant_temperature_k + 3 K
    deadband: 0.5 K
    delay: 5 s
  TIC102.SAT:
    message: "The coolant valve is wide open: no cooling is in reserve. Lower the feed."
    priority: high
    above: 99 %
    deadband: 5 %
    delay: 20 s
  FIC101.SAT:
    message: The feed valve is wide open. Check the supply or lower the setpoint.
    priority: low
    above: 99 %
    deadband: 5 %
    delay: 20 s

supervisor:
  moves:
    TIC101.SP: [supervisor_limits.temperature_low_k, supervisor_limits.temperature_high_k]
    FIC101.SP: [supervisor_limits.feed_low_l_min, supervisor_limits.feed_high_l_min]
  safe: {TIC101.SP: supervisor_limits.temperature_low_k, FIC101.SP: supervisor_limits.feed_low_l_min}
  product: R101.outflow * R101.B
  product_name: B

tasks:
  reactor:
    step: 1 s
    worker_step: 10 s
    episode: 20 min
    controls:
      TIC101: {tolerance: 0.5 K, trim: 2 K, targets: [-8 K, 0 K]}
      FIC101: {tolerance: 2 L/min, trim: 10 L/min, targets: [-25 L/min, 5 L/min]}
    outputs: [TIC102, FIC101]
    signals: {TIC102.PV: 5, TIC101.OP: 5, TIC102.OP: 30, FI102.PV: 60, TI103.PV: 3, AI101.PV: 0.15}
    upsets: {feed_concentration: [-5 %, 2 %], coolant_temperature: [-2 K, 2 K], heat_transfer: [-4 %, 0 %]}
