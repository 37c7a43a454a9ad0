"""Decides whether two versions give the same results."""
