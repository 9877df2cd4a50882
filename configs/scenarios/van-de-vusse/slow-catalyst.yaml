description: The reaction to B loses 30 % of its rate.
duration_min: 60
variation: true
faults:
  - {at_min: 5, latest_min: 10, kind: change, target: k1, size: -30, over_min: 20}
