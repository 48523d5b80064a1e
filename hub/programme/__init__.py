"""What the programme counts, shows and exports. Its unit is the visit, with its final result."""
