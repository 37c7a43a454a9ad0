"""The methods that find contraction trees, one in each file."""
