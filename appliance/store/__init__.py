"""All the SQL, and the pictures kept."""
