"""What both ends agree on: the vocabulary, the messages, and the signed bundle's format."""
