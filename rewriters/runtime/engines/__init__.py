"""The engines that run a tape."""
