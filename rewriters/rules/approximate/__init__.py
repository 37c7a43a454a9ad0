"""Rules that change results slightly, and so need --allow."""
