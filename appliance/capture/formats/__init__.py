"""One reader for each file format. Each gives a whole picture, or raises."""
