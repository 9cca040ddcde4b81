"""Built-in tables and laws."""
