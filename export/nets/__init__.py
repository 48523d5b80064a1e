"""Trains the three networks of the default bundle. Needs the `nets` extra."""
