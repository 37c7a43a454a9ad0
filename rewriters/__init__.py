"""The rules that propose changes to a script, the checks of `review`, and the analysis that both share."""
