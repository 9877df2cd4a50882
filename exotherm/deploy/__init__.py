"""What docker-compose.yml runs besides the plant's processes: the one-shot set-up, and the health checks."""
