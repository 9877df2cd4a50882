description: The water pump falls to 20 % of its capacity, so the same heat warms less water.
duration_min: 60
variation: true
faults:
  - {at_min: 5, latest_min: 10, kind: capacity, target: P100, size: 0.2}
