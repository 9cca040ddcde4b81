"""Making and editing genomes, with no table."""
