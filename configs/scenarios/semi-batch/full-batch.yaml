description: The sequence Batch takes an empty vessel to a finished, cooled batch.
duration_min: 180
variation: true
start: empty
actions:
  - {at_min: 0.5, call: Sequence.Start, arguments: [Batch]}
