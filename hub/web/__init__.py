"""The hub's pages and its HTTPS interface."""
