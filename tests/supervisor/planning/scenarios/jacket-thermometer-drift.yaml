duration_min: 10
variation: true
faults:
  - {at_min: 2.5, kind: drift, target: TIC102, size: -3}
