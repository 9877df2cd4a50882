"""The plants as Gymnasium environments."""
