description: The accident. With no cooling water and no trip, the batch runs away and bursts its disk after 218 min.
duration_min: 225
bypass_trips: true
faults:
  - {kind: capacity, target: cooling_water, size: 0}
