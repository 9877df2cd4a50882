description: The jacket loses 5 % of its heat transfer over 10 min.
duration_min: 40
variation: true
faults:
  - {at_min: 5, latest_min: 10, kind: change, target: heat_transfer, size: -5, over_min: 10}
