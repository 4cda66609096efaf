"""Text from any model that keeps a cache."""
