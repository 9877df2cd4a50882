# A reactor for Exotherm: A -> B, first order, in a jacketed stirred tank.
# Edit any number, or delete it to keep the bundled value. Then: exotherm check --config THIS_FILE
plant:
  reactor:
    volume_l: 100                     # V
    feed_concentration_mol_l: 1.0     # CAf
    feed_temperature_k: 350           # Tf
    pre_exponential_per_min: 7.2e+10  # k0, in k = k0 * exp(-E/R / T)
    activation_temperature_k: 8750    # E/R
    reaction_heat_j_mol: 50000        # -dH
    heat_capacity_j_l_k: 239          # rho * Cp
    heat_transfer_j_min_k: 50000      # UA
  jacket:
    volume_l: 20                      # Vj
    heat_capacity_j_l_k: 4180         # rho_c * Cp_c
    coolant_temperature_k: 290        # Tc
  design_point:                       # a run starts here; the coolant flow follows from the heat balance
    temperature_k: 350
    feed_l_min: 100
  valves:                             # linear, with a first-order lag
    feed_max_l_min: 150
    coolant_max_l_min: 200
    lag_s: 1
  instruments:                        # noise is one standard deviation
    temperature_lag_s: 1
    temperature_noise_k: 0.05
    flow_noise_l_min: 0.3
    analyser_noise_mol_l: 0.005
    analyser_period_s: 60
  control:
    scan_s: 0.1
    tic101:                           # reactor temperature; its output is the jacket's setpoint
      gain: 6                         # K per K
      reset_min: 3
      derivative_min: 0
      filter_s: 0.5
      sp_low: 300
      sp_high: 358
      sp_ramp_per_min: 5              # 0 for no ramp
      op_low: 285
      op_high: 330
    tic102:                           # jacket temperature; its output is the coolant valve, in %
      gain: 20                        # % per K
      reset_min: 0.3
      derivative_min: 0
      filter_s: 0
      sp_low: 285
      sp_high: 330
      sp_ramp_per_min: 0
      op_low: 0
      op_high: 100
    fic101:                           # feed flow; its output is the feed valve, in %
      gain: 0.4                       # % per L/min
      reset_min: 0.02
      derivative_min: 0
      filter_s: 0
      sp_low: 0
      sp_high: 150
      sp_ramp_per_min: 0
      op_low: 0
      op_high: 100
  startup:                            # how fast the start-up sequence raises the working setpoints
    temperature_ramp_k_min: 3
    temperature_lead_k: 2             # the ramp waits when it is this far ahead of the reactor
    feed_ramp_l_min_per_min: 8
  trip:                               # on the true temperature
    temperature_k: 360
    rate_k_min: 20                    # measured over 1 s ...
    rate_above_k: 345                 # ... while hotter than this
  supervisor_limits:                  # the setpoints that the supervisor may write
    temperature_low_k: 315
    temperature_high_k: 352
    feed_low_l_min: 0
    feed_high_l_min: 120
  variation:                          # what a seed draws when a scenario says `variation: true`
    feed_concentration_low_percent: -10
    feed_concentration_high_percent: 4
    feed_temperature_low_k: -5
    feed_temperature_high_k: 4
    ramp_min: 2                       # the two above arrive over this time
    catalyst_activity_percent: 3      # a hidden error in k0, either way
    heat_transfer_percent: 2          # a hidden error in UA, either way
