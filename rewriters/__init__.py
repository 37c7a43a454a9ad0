"""One hypothesis per file, and the source analysis that they share."""
