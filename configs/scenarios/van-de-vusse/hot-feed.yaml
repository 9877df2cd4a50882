description: The feed arrives 30 K too hot, which is more than the cooler can take out.
duration_min: 60
variation: true
faults:
  - {at_min: 5, latest_min: 10, kind: change, target: feed_temperature, size: 30, over_min: 15}
