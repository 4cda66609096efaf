"""Flax modules: no IO, no sharding, no losses."""
