description: The jacket fouls half a minute in. Left alone, the plant trips.
duration_min: 15
faults:
  - {at_min: 0.5, kind: change, target: heat_transfer, size: -30, over_min: 5}
