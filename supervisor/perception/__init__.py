"""From measurements to what the plant may be: instruments, valves, estimator, detector and diagnosis."""
