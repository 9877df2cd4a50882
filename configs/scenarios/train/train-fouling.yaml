description: The preheater loses half of its heat transfer over 30 min
duration_min: 90
faults:
  - {at_min: 5, kind: change, target: preheater_heat_transfer, size: -50, over_min: 30}
