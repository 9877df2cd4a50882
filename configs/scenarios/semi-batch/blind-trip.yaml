description: Two of the three trip thermometers share a pocket, which crusts over. Then the cooling fails.
duration_min: 120
variation: true
faults:
  - {at_min: 5, kind: freeze, target: TT104A}
  - {at_min: 5, kind: freeze, target: TT104B}
  - {at_min: 10, latest_min: 15, kind: capacity, target: coolant_valve, size: 0.02}
