"""Times two versions against each other."""
