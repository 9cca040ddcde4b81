"""Fitting a known formula, and saying how sure any formula is."""
