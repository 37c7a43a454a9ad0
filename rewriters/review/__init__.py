"""What `review` looks for. A check narrows a rule's finder by a forecast from the source, in place of a profile."""
