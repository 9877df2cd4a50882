description: The jacket loses 85 % of its heat transfer over 15 min.
duration_min: 120
variation: true
faults:
  - {at_min: 10, latest_min: 15, kind: change, target: UA, size: -85, over_min: 15}
