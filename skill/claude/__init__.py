"""Claude as a proposer, for `--claude`. See docs/claude.md."""
