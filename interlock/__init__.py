"""The safety layer: it watches the true state and demands a trip."""
