"""The doctor's work: the photographs that clinics send, who grades which, and what the clinic is told."""
