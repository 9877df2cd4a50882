duration_min: 7
variation: true
faults:
  - {at_min: 2, kind: freeze, target: FI102}
  - {at_min: 3, kind: capacity, target: coolant_valve, size: 0.15}
