"""A formula as one graph: building, printing and computing it."""
