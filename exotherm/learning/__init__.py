"""Agents on the environments: training workers, scoring them, and letting a language model act."""
