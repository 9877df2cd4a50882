duration_min: 8
variation: true
faults:
  - {at_min: 2.5, kind: change, target: heat_transfer, size: -60, over_min: 3}
