# What `--plant train` adds after the reactor. Flows are in mol/min of A and B, leaving the solvent out.
# To change a number, put it under the same keys in your own --config file.
plant:
  train:
    mixture:
      heat_capacity_j_mol_k: 239        # the reactor's rho * Cp at 1 mol/L
      vaporisation_heat_j_mol: 35000
      boiling_a_k: 381.5
      boiling_b_k: 368                  # B is the lighter, and goes overhead
      relative_volatility: 1.5
    instruments:                        # noise is one standard deviation; temperatures are as in the reactor
      flow_noise_mol_min: 0.3
      level_noise_percent: 0.1
      analyser_noise_percent: 0.02
      analyser_period_s: 60
    preheater:
      heat_transfer_j_min_k: 40000      # UA
      holdup_mol: 50                    # on each side
      design_outlet_k: 363
      tic201:                           # feed outlet temperature; its output is the bottoms' bypass, in %
        {gain: 60, reset_min: 0.2, derivative_min: 0, filter_s: 2,
         sp_low: 330, sp_high: 375, sp_ramp_per_min: 0, op_low: 0, op_high: 100}
    column:                             # Skogestad's Column A, with 1 kmol scaled to 100 mol
      holdup_mol: 50                    # on each of the 41 stages; drum and sump are then half full
      liquid_lag_min: 0.063
      design_purity_percent: 99
      design_bottoms_percent: 1
      specification_percent: 98         # distillate with less B than this is not product
      reflux_max_mol_min: 600
      boilup_max_mol_min: 500
      draw_max_mol_min: 200             # distillate and bottoms, each
      least_load_percent: 60            # boil-up follows the feed down to this share of design ...
      load_ramp_percent_min: 2.5        # ... and no faster than this, or the sump would boil dry
      full_gain_impurity_percent: 2     # beyond this, a composition loop's gain falls as its impurity rises
      aic301:                           # distillate purity; its output is the draw, in % of the B that is fed
        {gain: 140, reset_min: 180, derivative_min: 0, filter_s: 30,
         sp_low: 90, sp_high: 99.8, sp_ramp_per_min: 0.05, op_low: 20, op_high: 130}
      aic302:                           # B in the bottoms; its output is the boil-up, in mol per mol of feed
        {gain: 0.3, reset_min: 1.6, derivative_min: 0, filter_s: 30,
         sp_low: 0.2, sp_high: 10, sp_ramp_per_min: 0.1, op_low: 1.5, op_high: 5}
      lic301:                           # drum level; its output is the reflux valve, in %
        {gain: 1.7, reset_min: 2, derivative_min: 0, filter_s: 0.5,
         sp_low: 20, sp_high: 80, sp_ramp_per_min: 10, op_low: 0, op_high: 100}
      lic302:                           # sump level; its output is the bottoms valve, in %
        {gain: 2, reset_min: 4, derivative_min: 0, filter_s: 1,
         sp_low: 20, sp_high: 80, sp_ramp_per_min: 10, op_low: 0, op_high: 100}
