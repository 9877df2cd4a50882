duration_min: 7
variation: true
faults:
  - {at_min: 2.5, kind: change, target: feed_temperature, size: 25, over_min: 2}
