duration_min: 6
variation: true
faults:
  - {at_min: 2.5, kind: change, target: coolant_temperature, size: 12}
