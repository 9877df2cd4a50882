description: The reactor's thermometer drifts low by 0.6 K/min.
duration_min: 120
variation: true
faults:
  - {at_min: 10, latest_min: 15, kind: drift, target: TIC101, size: -0.6}
