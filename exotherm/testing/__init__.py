"""The pytest plugin. pytest loads `plugin` in every run, so that module imports nothing else of ours."""
