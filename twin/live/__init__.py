"""The plant against the clock: pacing, the links to interlock and supervisor, and the twin's process."""
