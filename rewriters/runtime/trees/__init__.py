"""Contracts networks along saved trees."""
