"""Compiled loops over whole populations: the only package that imports Numba."""
