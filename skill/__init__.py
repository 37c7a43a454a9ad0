"""The loop, its reports and the command line."""
