"""A compiled plant as an object: its scan, many of it side by side, its steady states, and a scenario run on it."""
