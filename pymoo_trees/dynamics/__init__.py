"""Differential equations, fitted to trajectories."""
