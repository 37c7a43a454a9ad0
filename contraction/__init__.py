"""Path search and slicing for tensor networks. It sees their shapes only, and imports no JAX."""
