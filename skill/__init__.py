"""The loop, the commands around it, and their reports."""
