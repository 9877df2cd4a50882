description: The coolant valve sticks until its command is 20 % away.
duration_min: 40
variation: true
faults:
  - {at_min: 5, latest_min: 10, kind: stiction, target: coolant_valve, size: 20}
