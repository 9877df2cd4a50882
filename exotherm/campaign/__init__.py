"""Many runs at once: calibration, and the evaluation of policies."""
