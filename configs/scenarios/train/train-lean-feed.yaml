description: The reactor's feed turns 15 % leaner, and the column must follow
duration_min: 180
faults:
  - {at_min: 5, kind: change, target: feed_concentration, size: -15, over_min: 10}
