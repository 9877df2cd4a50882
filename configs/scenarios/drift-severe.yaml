description: The reactor's thermometer drifts low by 1 K/min.
duration_min: 40
variation: true
faults:
  - {at_min: 5, latest_min: 10, kind: drift, target: TIC101, size: -1.0}
