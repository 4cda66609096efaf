"""Counting the work that a model does."""
