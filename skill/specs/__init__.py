"""Tuning specs: files that pin, forbid or order rules, and save winners."""
