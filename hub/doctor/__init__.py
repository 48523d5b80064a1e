"""The doctors' work: cases, their images and their grades."""
