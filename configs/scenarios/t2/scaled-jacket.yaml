description: Scale in the jacket takes 65 % of its heat transfer.
duration_min: 240
variation: true
faults:
  - {at_min: 10, latest_min: 20, kind: change, target: UA, size: -65, over_min: 20}
