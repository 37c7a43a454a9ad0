"""Sums of Pauli strings."""
