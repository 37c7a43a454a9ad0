"""The search, the commands around it, and their reports."""

SCHEMA_VERSION = 1  # of every JSON document that a command prints
DEFAULT_BUDGET = 600.0  # seconds
