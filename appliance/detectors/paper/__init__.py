"""The components of Antal and Hajdu (2014), section 2. None of them is a neural network."""
