"""A bank of Kalman filters, generated from the description, that follows the plant and its faults."""
