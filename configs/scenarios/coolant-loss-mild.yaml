description: The coolant supply falls to 60 %.
duration_min: 40
variation: true
faults:
  - {at_min: 5, latest_min: 10, kind: capacity, target: coolant_valve, size: 0.6}
