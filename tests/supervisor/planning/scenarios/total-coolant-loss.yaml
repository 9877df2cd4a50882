duration_min: 6
variation: true
faults:
  - {at_min: 2.5, kind: capacity, target: coolant_valve, size: 0}
