description: The coolant supply falls to 2 %.
duration_min: 120
variation: true
faults:
  - {at_min: 10, latest_min: 15, kind: capacity, target: coolant_valve, size: 0.02}
