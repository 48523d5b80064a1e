"""Receives results from the appliances, and serves the doctor's and the programme's pages."""
