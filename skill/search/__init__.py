"""The search: propose a change, judge it, then keep or revert it."""
