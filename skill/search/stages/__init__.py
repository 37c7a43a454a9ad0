"""The stages of the search, one in each file."""
