"""Formulas with named constants: their values, derivatives, fits and description lengths."""
