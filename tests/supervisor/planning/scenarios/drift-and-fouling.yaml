duration_min: 10
variation: true
faults:
  - {at_min: 3, kind: drift, target: TIC101, size: -1}
  - {at_min: 3, kind: change, target: heat_transfer, size: -30, over_min: 10}
