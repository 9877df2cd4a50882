description: The feed valve sticks until its command is 10 % away.
duration_min: 60
variation: true
faults:
  - {at_min: 5, latest_min: 10, kind: stiction, target: feed_valve, size: 10}
