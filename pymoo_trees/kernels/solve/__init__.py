"""Fitting the linear model, and tuning constants."""
