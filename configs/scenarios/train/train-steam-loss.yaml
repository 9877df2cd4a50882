description: The reboiler's steam supply falls to half for an hour
duration_min: 240
faults:
  - {at_min: 5, kind: capacity, target: steam_valve, size: 0.5, for_min: 60}
