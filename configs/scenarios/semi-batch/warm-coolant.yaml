description: The chiller fails, and the coolant warms by 35 K over 20 min.
duration_min: 120
variation: true
faults:
  - {at_min: 10, latest_min: 15, kind: change, target: coolant_temperature, size: 35, over_min: 20}
