description: The analyser repeats its last result for good.
duration_min: 40
variation: true
faults:
  - {at_min: 5, latest_min: 10, kind: freeze, target: AI101}
