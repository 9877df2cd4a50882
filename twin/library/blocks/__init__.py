"""What happens in a scan, around the process: loops, valves, instruments and calculations."""
