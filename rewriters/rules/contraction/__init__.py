"""Rules that change how networks are contracted."""
