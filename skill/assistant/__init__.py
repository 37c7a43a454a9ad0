"""What coding assistants need: the skill and background runs."""
