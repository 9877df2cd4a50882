duration_min: 7
variation: true
faults:
  - {at_min: 2.5, kind: change, target: catalyst_activity, size: 80, over_min: 2}
