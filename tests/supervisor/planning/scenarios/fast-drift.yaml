duration_min: 14
variation: true
faults:
  - {at_min: 3, kind: drift, target: TIC101, size: -2}
