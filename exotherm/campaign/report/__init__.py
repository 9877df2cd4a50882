"""A campaign's results as files: a row per run, JSON, and a page."""
