"""Integrating differential equations."""
