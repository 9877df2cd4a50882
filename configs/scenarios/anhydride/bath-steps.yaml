description: An experiment as the rig runs it. It starts with water only, and the bath is stepped up twice.
duration_min: 80
start: water
actions:
  - {at_min: 40, write: TIC400.SP, value: 30}
  - {at_min: 65, write: TIC400.SP, value: 35}
