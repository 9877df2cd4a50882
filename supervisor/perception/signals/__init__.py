"""What each tag tells by itself: when it was sampled, whether it can be believed, and where the valves are."""
