"""Records the gates of a circuit on a tape."""
