"""The user's code as data."""
