"""What an individual is, as plain data."""
