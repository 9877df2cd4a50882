"""Grafana dashboards: generated from the tag table into grafana/, and pushed from there."""
