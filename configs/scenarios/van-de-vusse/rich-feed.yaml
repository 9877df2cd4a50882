description: The feed's concentration more than doubles, and the side reaction to D heats the tank.
duration_min: 60
variation: true
faults:
  - {at_min: 5, latest_min: 10, kind: change, target: feed_concentration, size: 120, over_min: 20}
