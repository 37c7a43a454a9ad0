"""The review command, which reads code and runs nothing."""
