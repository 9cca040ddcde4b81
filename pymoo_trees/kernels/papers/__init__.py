"""Operators that only the papers' presets use."""
