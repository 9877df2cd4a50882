description: A healthy batch. It warms itself to 455 K in an hour, and full cooling then stops it near 467 K.
duration_min: 240
variation: true
