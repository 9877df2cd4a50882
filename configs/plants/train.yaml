description: The reactor, with a preheater and a distillation column after it
extends: reactor
# Flows are in mol/min of A and B, leaving the solvent out.
parameters:
  train:
    mixture:
      heat_capacity_j_mol_k: 239 J/(mol*K)    # the reactor's rho * Cp at 1 mol/L
      vaporisation_heat_j_mol: 35000 J/mol
      boiling_a_k: 381.5 K
      boiling_b_k: 368 K                      # B is the lighter, and goes overhead
      relative_volatility: 1.5
    instruments:                              # noise is one standard deviation; temperatures are as in the reactor
      flow_noise_mol_min: 0.3 mol/min
      level_noise_percent: 0.1 %
      analyser_noise_percent: 0.02 %
      analyser_period_s: 60 s
    preheater:
      heat_transfer_j_min_k: 40000 J/(min*K)  # UA
      holdup_mol: 50 mol                      # on each side
      design_outlet_k: 363 K
      tic201:                                 # feed outlet temperature; its output is the bottoms' bypass
        gain: 60
        reset_min: 0.2 min
        derivative_min: 0 min
        filter_s: 2 s
        sp_low: 330 K
        sp_high: 375 K
        sp_ramp_per_min: 0 K/min
        op_low: 0 %
        op_high: 100 %
    column:                                   # Skogestad's Column A, with 1 kmol scaled to 100 mol
      holdup_mol: 50 mol                      # on each of the 41 stages; drum and sump are then half full
      liquid_lag_min: 0.063 min
      design_purity_percent: 99 %
      design_bottoms_percent: 1 %
      specification_percent: 98 %             # distillate with less B than this is not product
      reflux_max_mol_min: 600 mol/min
      boilup_max_mol_min: 500 mol/min
      draw_max_mol_min: 200 mol/min           # distillate and bottoms, each
      least_load_percent: 60 %                # boil-up follows the feed down to this share of design ...
      load_ramp_percent_min: 2.5 %/min        # ... and no faster than this, or the sump would boil dry
      full_gain_impurity_percent: 2 %         # beyond this, a composition loop's gain falls as its impurity rises
      aic301:                                 # distillate purity; its output is the draw, in % of the B that is fed
        gain: 140
        reset_min: 180 min
        derivative_min: 0 min
        filter_s: 30 s
        sp_low: 90 %
        sp_high: 99.8 %
        sp_ramp_per_min: 0.05 %/min
        op_low: 20 %
        op_high: 130 %
      aic302:                                 # B in the bottoms; its output is the boil-up per mol of feed
        gain: 0.3
        reset_min: 1.6 min
        derivative_min: 0 min
        filter_s: 30 s
        sp_low: 0.2 %
        sp_high: 10 %
        sp_ramp_per_min: 0.1 %/min
        op_low: 1.5
        op_high: 5
      lic301:                                 # drum level; its output is the reflux valve
        gain: 1.7
        reset_min: 2 min
        derivative_min: 0 min
        filter_s: 0.5 s
        sp_low: 20 %
        sp_high: 80 %
        sp_ramp_per_min: 10 %/min
        op_low: 0 %
        op_high: 100 %
      lic302:                                 # sump level; its output is the bottoms valve
        gain: 2
        reset_min: 4 min
        derivative_min: 0 min
        filter_s: 1 s
        sp_low: 20 %
        sp_high: 80 %
        sp_ramp_per_min: 10 %/min
        op_low: 0 %
        op_high: 100 %

units:
  E201:
    type: exchanger
    area: Preheater
    description: Counter-current heat recovery
    heat_transfer: train.preheater.heat_transfer_j_min_k
    cold:
      from: R101
      heat_capacity: train.mixture.heat_capacity_j_mol_k * (R101.A + R101.B)
      holdup: train.mixture.heat_capacity_j_mol_k * train.preheater.holdup_mol
    hot:
      from: C301.bottom
      bypass: bypass_valve
      holdup: train.mixture.heat_capacity_j_mol_k * train.preheater.holdup_mol
  C301:
    type: column
    area: Column
    description: Binary distillation, B overhead
    feed: {from: E201.cold}
    light: B
    heavy: A
    stages: 41
    feed_stage: 21
    relative_volatility: train.mixture.relative_volatility
    holdup: train.column.holdup_mol
    liquid_lag: train.column.liquid_lag_min
    reflux: reflux_valve
    boilup: steam_valve
    distillate: distillate_valve
    bottoms: bottoms_valve
    light_boiling_point: train.mixture.boiling_b_k
    heavy_boiling_point: train.mixture.boiling_a_k
    heat_capacity: train.mixture.heat_capacity_j_mol_k
    latent_heat: train.mixture.vaporisation_heat_j_mol
    molar_volume: 1 / reactor.feed_concentration_mol_l

valves:
  bypass_valve: {flow: 100 %, lag: valves.lag_s}
  reflux_valve: {flow: train.column.reflux_max_mol_min, lag: valves.lag_s}
  steam_valve:
    flow: train.column.boilup_max_mol_min
    lag: valves.lag_s
    command: AIC302.OP * load / train.column.boilup_max_mol_min
  distillate_valve:
    flow: train.column.draw_max_mol_min
    lag: valves.lag_s
    command: AIC301.OP * known_feed * feed_fraction / train.column.draw_max_mol_min
  bottoms_valve: {flow: train.column.draw_max_mol_min, lag: valves.lag_s}

instruments:
  TIC201:
    description: Preheated feed temperature
    measures: E201.cold.T
    unit: K
    range: [jacket.coolant_temperature_k - 20 K, train.mixture.boiling_a_k + 90 K]
    noise: instruments.temperature_noise_k
    lag: instruments.temperature_lag_s
    resolution: instruments.temperature_resolution_k
    dead_time: instruments.dead_time_s
    noise_correlation: instruments.noise_correlation_s
  FI201:
    description: Column feed flow
    measures: C301.feed
    unit: mol/min
    range: [0, 1.5 * reactor.feed_concentration_mol_l * valves.feed_max_l_min]
    noise: train.instruments.flow_noise_mol_min
    dead_time: instruments.dead_time_s
    noise_correlation: instruments.noise_correlation_s
    area: Preheater
  TI202:
    description: Cooled bottoms temperature
    measures: E201.hot.T
    unit: K
    range: [jacket.coolant_temperature_k - 20 K, train.mixture.boiling_a_k + 90 K]
    noise: instruments.temperature_noise_k
    lag: instruments.temperature_lag_s
    resolution: instruments.temperature_resolution_k
    dead_time: instruments.dead_time_s
    noise_correlation: instruments.noise_correlation_s
  AIC301:
    description: Distillate purity
    measures: C301.top.fraction
    unit: "%"
    range: [0, 100]
    noise: train.instruments.analyser_noise_percent
    period: train.instruments.analyser_period_s
    dead_time: instruments.dead_time_s
    noise_correlation: instruments.noise_correlation_s
    priority: medium
  AIC302:
    description: B in the bottoms
    measures: C301.bottom.fraction
    unit: "%"
    range: [0, 100]
    noise: train.instruments.analyser_noise_percent
    period: train.instruments.analyser_period_s
    dead_time: instruments.dead_time_s
    noise_correlation: instruments.noise_correlation_s
    priority: medium
  LIC301:
    description: Reflux drum level
    measures: C301.drum_level
    unit: "%"
    range: [0, 100]
    noise: train.instruments.level_noise_percent
    dead_time: instruments.dead_time_s
    noise_correlation: instruments.noise_correlation_s
    priority: medium
  LIC302:
    description: Sump level
    measures: C301.sump_level
    unit: "%"
    range: [0, 100]
    noise: train.instruments.level_noise_percent
    dead_time: instruments.dead_time_s
    noise_correlation: instruments.noise_correlation_s
    priority: medium
  FI301:
    description: Reflux flow
    measures: C301.reflux
    unit: mol/min
    range: [0, train.column.reflux_max_mol_min]
    noise: train.instruments.flow_noise_mol_min
    dead_time: instruments.dead_time_s
    noise_correlation: instruments.noise_correlation_s
    priority: medium
  FI302:
    description: Boil-up
    measures: C301.boilup
    unit: mol/min
    range: [0, train.column.boilup_max_mol_min]
    noise: train.instruments.flow_noise_mol_min
    dead_time: instruments.dead_time_s
    noise_correlation: instruments.noise_correlation_s
    priority: medium
  FI303:
    description: Distillate flow
    measures: C301.distillate
    unit: mol/min
    range: [0, train.column.draw_max_mol_min]
    noise: train.instruments.flow_noise_mol_min
    dead_time: instruments.dead_time_s
    noise_correlation: instruments.noise_correlation_s
    priority: medium
  FI304:
    description: Bottoms flow
    measures: C301.bottoms
    unit: mol/min
    range: [0, train.column.draw_max_mol_min]
    noise: train.instruments.flow_noise_mol_min
    dead_time: instruments.dead_time_s
    noise_correlation: instruments.noise_correlation_s
    priority: medium

loops:
  TIC201:
    moves: bypass_valve
    action: direct
    setpoint: train.preheater.design_outlet_k
    hold: idle
    gain: train.preheater.tic201.gain
    reset: train.preheater.tic201.reset_min
    derivative: train.preheater.tic201.derivative_min
    filter: train.preheater.tic201.filter_s
    ramp: train.preheater.tic201.sp_ramp_per_min
    setpoint_range: [train.preheater.tic201.sp_low, train.preheater.tic201.sp_high]
    output_range: [train.preheater.tic201.op_low, train.preheater.tic201.op_high]
  AIC301:
    output_description: distillate drawn, against the B that is fed
    action: direct
    setpoint: train.column.design_purity_percent
    hold: idle
    # A composition responds in proportion to its impurity, so at a fixed gain a loose setpoint would oscillate.
    gain_factor: train.column.full_gain_impurity_percent / max(100 % - AIC301.WSP, train.column.full_gain_impurity_percent)
    gain: train.column.aic301.gain
    reset: train.column.aic301.reset_min
    derivative: train.column.aic301.derivative_min
    filter: train.column.aic301.filter_s
    ramp: train.column.aic301.sp_ramp_per_min
    setpoint_range: [train.column.aic301.sp_low, train.column.aic301.sp_high]
    output_range: [train.column.aic301.op_low, train.column.aic301.op_high]
  AIC302:
    output_description: boil-up per mol of feed
    output_unit: mol/mol
    action: direct
    setpoint: train.column.design_bottoms_percent
    hold: idle
    gain_factor: train.column.full_gain_impurity_percent / max(AIC302.WSP, train.column.full_gain_impurity_percent)
    gain: train.column.aic302.gain
    reset: train.column.aic302.reset_min
    derivative: train.column.aic302.derivative_min
    filter: train.column.aic302.filter_s
    ramp: train.column.aic302.sp_ramp_per_min
    setpoint_range: [train.column.aic302.sp_low, train.column.aic302.sp_high]
    output_range: [train.column.aic302.op_low, train.column.aic302.op_high]
  LIC301:
    moves: reflux_valve
    action: direct
    setpoint: 50 %
    gain: train.column.lic301.gain
    reset: train.column.lic301.reset_min
    derivative: train.column.lic301.derivative_min
    filter: train.column.lic301.filter_s
    ramp: train.column.lic301.sp_ramp_per_min
    setpoint_range: [train.column.lic301.sp_low, train.column.lic301.sp_high]
    output_range: [train.column.lic301.op_low, train.column.lic301.op_high]
  LIC302:
    moves: bottoms_valve
    action: direct
    setpoint: 50 %
    gain: train.column.lic302.gain
    reset: train.column.lic302.reset_min
    derivative: train.column.lic302.derivative_min
    filter: train.column.lic302.filter_s
    ramp: train.column.lic302.sp_ramp_per_min
    setpoint_range: [train.column.lic302.sp_low, train.column.lic302.sp_high]
    output_range: [train.column.lic302.op_low, train.column.lic302.op_high]

modules:
  E201: Preheater performance, from measurements
  C301: Train performance, from measurements

calculations:
  design_feed: design_point.feed_l_min * reactor.feed_concentration_mol_l
  known_feed: if(SIS.Tripped, 0, max(FI201.PV, 0))
  idle: known_feed < 0.1 * design_feed  # there is nothing to regulate, and the column runs at total reflux
  feed_fraction:                        # of B, as the PLC reckons it
    value: clamp(1 - FIC101.PV * AI101.PV / known_feed, 0, 1)
    unit: mol/mol
    filter: 60 s
    hold: idle
  load:                                 # the feed that the boil-up is ratioed to
    value: max(known_feed, train.column.least_load_percent * design_feed)
    unit: mol/min
    rate_limit: train.column.load_ramp_percent_min * design_point.feed_l_min * reactor.feed_concentration_mol_l
  feed_boiling_point: train.mixture.boiling_a_k + feed_fraction * (train.mixture.boiling_b_k - train.mixture.boiling_a_k)
  trim_heat: max(FI201.PV, 0) * train.mixture.heat_capacity_j_mol_k * max(feed_boiling_point - TIC201.PV, 0)
  E201.Recovered:
    description: Heat that the feed takes from the bottoms
    value: max(FI201.PV, 0) * train.mixture.heat_capacity_j_mol_k * (TIC201.PV - TIC101.PV)
    unit: kW
    range: &recovered
      - -150 K * reactor.feed_concentration_mol_l * valves.feed_max_l_min * train.mixture.heat_capacity_j_mol_k
      - 150 K * reactor.feed_concentration_mol_l * valves.feed_max_l_min * train.mixture.heat_capacity_j_mol_k
  C301.Energy:
    description: "Heat bought: reboiler and trim heater"
    value: max(FI302.PV * train.mixture.vaporisation_heat_j_mol + trim_heat, 0)
    unit: kW
    range: &bought [0, 1.5 * train.column.boilup_max_mol_min * train.mixture.vaporisation_heat_j_mol]
  C301.Purity: {description: B in the distillate, value: AIC301.PV, range: [0, 100]}
  C301.OnSpec:
    description: B in on-spec distillate
    value: if(AIC301.PV >= train.column.specification_percent, max(FI303.PV, 0) * AIC301.PV, 0)
    unit: mol/min
    range: [0, train.column.draw_max_mol_min]
  C301.SpecificEnergy:
    description: Heat bought per mol of on-spec B; Bad while none is made
    value: C301.Energy / C301.OnSpec
    hold: C301.OnSpec <= 0.02 * train.column.draw_max_mol_min
    unit: kJ/mol
    range: [0, 75 * train.column.boilup_max_mol_min * train.mixture.vaporisation_heat_j_mol / train.column.draw_max_mol_min]
  Truth.Recovered: {description: True heat recovered, value: E201.duty, unit: kW, range: *recovered}
  Truth.Preheated: {description: True preheated feed temperature, value: E201.cold.T}
  Truth.Energy: {description: True heat bought, value: C301.heat, unit: kW, range: *bought}
  Truth.Purity: {description: True B in the distillate, value: C301.top.fraction}
  Truth.Bottoms: {description: True B in the bottoms, value: C301.bottom.fraction}
  Truth.OnSpec:
    description: True flow of B in on-spec distillate
    value: &on_spec if(C301.top.fraction >= train.column.specification_percent, C301.distillate * C301.top.fraction, 0)
    unit: mol/min
    range: [0, train.column.draw_max_mol_min]
  Truth.HeatBought:
    {description: Heat bought in this run, value: C301.heat, total: true, unit: MJ, reported_as: heat_bought_mj}
  Truth.OnSpecProduced:
    {description: On-spec B made in this run, value: *on_spec, total: true, unit: mol, reported_as: on_spec_mol}

alarms:
  TIC201.DEV:
    message: The preheated feed is off its setpoint. Check the bypass valve, and the exchanger for fouling.
    priority: low
    below: -3 K
    above: 3 K
    deadband: 0.5 K
    delay: 10 min
    unless: [SIS.Tripped, Startup.Active, FIC101.OP = 0, TIC201.MODE = MAN]
  AIC301.LO:
    message: The distillate is off specification. Draw less of it, or lower the feed.
    below: train.column.specification_percent
    deadband: 0.05 %
    delay: 90 s
    unless: [SIS.Tripped, Startup.Active, FIC101.OP = 0]
  AIC302.DEV:
    message: B is being lost in the bottoms. Check the steam, or lower the feed.
    priority: low
    above: 2 %
    deadband: 0.3 %
    delay: 5 min
    unless: [SIS.Tripped, Startup.Active, FIC101.OP = 0, AIC302.MODE = MAN]
  LIC301.HI:
    message: The reflux drum is about to overflow. Check the reflux and distillate valves.
    priority: medium
    above: 90 %
    deadband: 5 %
    delay: 10 s
  LIC301.LO:
    message: The reflux drum is running dry. Check the reflux and distillate valves.
    priority: medium
    below: 12 %
    deadband: 3 %
    delay: 10 s
  LIC302.HI:
    message: The sump is about to overflow. Check the bottoms and steam valves.
    priority: medium
    above: 90 %
    deadband: 5 %
    delay: 10 s
  LIC302.LO:
    message: The sump is running dry. Check the bottoms and steam valves.
    priority: medium
    below: 12 %
    deadband: 3 %
    delay: 10 s

supervisor:
  moves:
    TIC201.SP: [train.preheater.tic201.sp_low, train.preheater.tic201.sp_high]
    AIC301.SP: [train.column.aic301.sp_low, train.column.aic301.sp_high]
    AIC302.SP: [train.column.aic302.sp_low, train.column.aic302.sp_high]
  constraints:
    AIC301.PV: {above: train.column.specification_percent, breach: the distillate would be off specification}
    FI302.PV: {below: 0.95 * train.column.boilup_max_mol_min, breach: the reboiler would have no reserve}
    LIC301.PV: {above: 10 %, below: 95 %, breach: the drum would run dry or overflow}
    LIC302.PV: {above: 10 %, below: 95 %, breach: the sump would run dry or overflow}

tasks:
  preheater:
    step: 10 s
    worker_step: 10 s
    episode: 20 min
    controls:
      TIC201: {tolerance: 0.1 K, trim: 2 K, targets: [-8 K, 0 K]}
    outputs: [TIC201]
    signals: {TIC201.OP: 30, TI202.PV: 10, FI201.PV: 10, FI304.PV: 10, TIC101.PV: 1}
    upsets: {preheater_heat_transfer: [-30 %, 0 %], feed_concentration: [-8 %, 2 %]}
  column:
    step: 60 s
    worker_step: 60 s
    episode: 120 min
    controls:
      AIC301: {tolerance: 0.05 %, trim: 0.4 %, targets: [-0.9 %, 0.3 %]}
      AIC302: {tolerance: 0.1 %, trim: 0.8 %, targets: [-0.4 %, 1.5 %]}
    outputs: [AIC301, AIC302]
    signals: {AIC301.OP: 10, AIC302.OP: 0.3, FI201.PV: 10, AI101.PV: 0.05, FI301.PV: 40, FI304.PV: 10}
    upsets: {feed_concentration: [-10 %, 2 %], volatility: [-8 %, 5 %]}
  train:
    combines: [reactor, preheater, column]
    step: 10 s
    episode: 240 min
    signals: {LIC301.PV: 20, LIC302.PV: 20, C301.Energy: 30, C301.OnSpec: 20}
    earnings: {product: Truth.OnSpecProduced, cost: Truth.HeatBought, price: 0.5}

coordination:
  product: C301.OnSpec
  specific_heat: C301.SpecificEnergy
  purity: AIC301
  true_purity: Truth.Purity
  scored_by: train
  reserves:
    FI302.PV: {below: 0.88 * train.column.boilup_max_mol_min}
    TIC201.OP: {above: 3 %}  # some of the bottoms stay in the bypass, so that TIC201 has room to act
  fit:
    # The exchanger answers in a minute, but the column says nothing about itself until it has settled.
    preheater_heat_transfer: {shown_by: TIC201.OP}
    volatility: {shown_by: FI302.PV, once_settled: [reactor, column]}
