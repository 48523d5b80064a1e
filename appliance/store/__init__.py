"""SQLite and the spool of flagged images."""
