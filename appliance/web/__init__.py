"""The operator's pages, the letter and the translations."""
