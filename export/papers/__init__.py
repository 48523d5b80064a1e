"""The two papers' experiments, and the search for detector pairs."""
