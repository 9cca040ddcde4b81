"""Model and front files."""
