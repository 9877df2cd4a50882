duration_min: 6
variation: true
faults:
  - {at_min: 2.5, kind: bias, target: FIC101, size: -40}
