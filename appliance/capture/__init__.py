"""Finished files to a photograph, and whose eye it is."""
