description: The reactor's thermometer drifts high by 0.3 K/min, so the tank is run too cold.
duration_min: 60
variation: true
faults:
  - {at_min: 5, latest_min: 10, kind: drift, target: TIC101, size: 0.3}
