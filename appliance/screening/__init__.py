"""Findings to verdict: bundle, fusion rules, committee and overlay."""
