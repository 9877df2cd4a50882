"""Agents on the environments: training workers, scoring them, and a language model at the wheel."""
