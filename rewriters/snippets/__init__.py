"""Single functions that rules paste into a script."""
