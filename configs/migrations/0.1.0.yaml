# How what release 0.1.0 stored is read today. twin/simulation/migration.py uses it.
plants: [reactor, train]
later units: [train]
# It had none of these, and behaved as they do at these values.
added parameters:
  reactor.wall_heat_capacity_j_k: 0
  reactor.feed_wander_percent: 0
  jacket.film_share: 0
  valves.coolant_rangeability: 1
  instruments.jacket_span_k: 100
  instruments.dead_time_s: 0
  instruments.noise_correlation_s: 0
  instruments.temperature_resolution_k: 0
  instruments.flow_resolution_l_min: 0
# A pattern of its saved state's fields: the fields that take the value, in any letter case, and a factor.
fields:
  '(\w+)': ['\1', 1]
  'reactor\.(starting|outside\.\w+)': ['\1', 1]
  '\w+\.sensors\.(.+)': ['sensor.\1', 1]
  '\w+\.(\w+\.\w+)': ['loop.\1 valve.\1', 1]
  'reactor\.disturbances\.(.+)': ['change.\1', 1]
  'reactor\.vessel\.reactant': [state.R101.A, 1000]
  'reactor\.vessel\.product': [state.R101.B, 1000]
  'reactor\.vessel\.temperature': [state.R101.T, 1]
  'reactor\.vessel\.jacket_temperature': [state.R101.Tj, 1]
  'reactor\.vessel\.produced': [calculated.Truth.Produced, 1]
  'reactor\.vessel\.peak': [calculated.Truth.Peak, 1]
  'reactor\.analyser_age_s': [sensor.AI101.age_s, 1]
  'reactor\.production': [calculated.Truth.Production, 1]
  'reactor\.measured_production': [calculated.R101.Production, 1]
  'reactor\.measured_margin': [calculated.R101.Margin, 1]
  'preheater\.heat_transfer\.(\w+)': ['change.preheater_heat_transfer.\1', 1]
  'preheater\.exchanger\.feed_temperature': [state.E201.cold.exit, 1]
  'preheater\.exchanger\.bottoms_temperature': [state.E201.hot.exit, 1]
  'preheater\.measured_recovered_kw': [calculated.E201.Recovered, 1]
  'column\.(fraction|holdup)\.stage(\d+)': ['state.C301.\1\2', 1]
  'column\.trays\.(\w+)': ['design.C301.\1', 1]
  'column\.volatility\.(\w+)': ['change.volatility.\1', 1]
  'column\.analyser_age_s': [sensor.AIC301.age_s sensor.AIC302.age_s, 1]
  'column\.(load|feed_fraction)': ['calculated.\1', 1]
  'column\.sensors\.aic301\.reading': [calculated.C301.Purity, 1]
  'column\.measured\.heat_kw': [calculated.C301.Energy, 1]
  'column\.measured\.on_spec': [calculated.C301.OnSpec, 1]
  'column\.actual\.heat_kw': [calculated.Truth.Energy, 1]
  'column\.actual\.on_spec': [calculated.Truth.OnSpec, 1]
  'preheater\.recovered_kw': [calculated.Truth.Recovered, 1]
  'column\.specific_heat': [calculated.C301.SpecificEnergy, 1]
  'column\.heat_bought_mj': [calculated.Truth.HeatBought, 1]
  'column\.on_spec_mol': [calculated.Truth.OnSpecProduced, 1]
