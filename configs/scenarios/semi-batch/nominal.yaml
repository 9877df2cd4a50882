description: A healthy batch, with the model error that the seed draws. The drum is empty after 72 min.
duration_min: 100
variation: true
