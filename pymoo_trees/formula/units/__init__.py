"""Physical units: reading them, and what they imply for a formula."""
