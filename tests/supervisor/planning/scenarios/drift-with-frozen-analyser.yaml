duration_min: 12
variation: true
faults:
  - {at_min: 2, kind: freeze, target: AI101}
  - {at_min: 3, kind: drift, target: TIC101, size: -1}
