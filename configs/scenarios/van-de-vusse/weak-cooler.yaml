description: The cooler falls to 30 % of its duty, and later the feed warms by 12 K.
duration_min: 60
variation: true
faults:
  - {at_min: 5, latest_min: 10, kind: capacity, target: cooler, size: 0.3}
  - {at_min: 15, latest_min: 20, kind: change, target: feed_temperature, size: 12, over_min: 15}
