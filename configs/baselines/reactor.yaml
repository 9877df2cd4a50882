# What the baseline policies do on the reactor, and on plants that extend it. A move gives, for each setpoint, the share
# of the way from its design value to its safe value.
park: {FIC101.SP: 0.8, TIC101.SP: 0.5714}     # 20 L/min and 330 K
# Tuned for the least cost on development seeds by benchmarks/slow/rule_table.py. Any other diagnosis parks the plant.
rules:
  TIC101 drift: {severe_from: 0.4, severe: {FIC101.SP: 0.05, TIC101.SP: 0.8}}
  heat_transfer change: {severe_from: 15, mild: {FIC101.SP: 0.05}, severe: {FIC101.SP: 0.45}}
  coolant_valve stiction: {}
  coolant_valve capacity: {severe_from: 0.6, mild: {FIC101.SP: 0.05}, severe: {FIC101.SP: 0.55, TIC101.SP: 0.3}}
  AI101 freeze: {}
