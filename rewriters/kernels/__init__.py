"""Code that optimized scripts carry with them. It imports nothing of tc_optimize."""
