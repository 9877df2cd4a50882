description: No fault, with the feed and model error that the seed draws.
duration_min: 40
variation: true
