"""Starts and limits the child processes."""
