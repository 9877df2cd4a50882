duration_min: 6
variation: true
faults:
  - {at_min: 2.5, kind: bias, target: TIC101, size: -8}
