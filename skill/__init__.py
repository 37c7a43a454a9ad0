"""The search, the commands around it, and their reports."""

SCHEMA_VERSION = 1  # of every JSON document that a command prints
DEFAULT_BUDGET = 600.0  # seconds
PYTEST = "pytest"  # after -m, it names no script of the user's, and its arguments name the tests
