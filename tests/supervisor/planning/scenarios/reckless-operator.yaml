duration_min: 7
variation: true
actions:
  - {at_min: 3, write: FIC101.SP, value: 150}
  - {at_min: 3, write: TIC101.SP, value: 355}
