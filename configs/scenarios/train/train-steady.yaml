description: The train with no fault, for long enough to settle and be scored
duration_min: 600
