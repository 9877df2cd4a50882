description: The agitator stops for 30 min while dosing goes on, and then starts again.
duration_min: 120
variation: true
faults:
  - {at_min: 10, latest_min: 15, kind: change, target: agitator, size: -100, for_min: 30}
