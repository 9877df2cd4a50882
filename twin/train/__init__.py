"""The units after the reactor. Nothing here is imported unless the plant is the train."""
