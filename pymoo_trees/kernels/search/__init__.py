"""The default search's operators."""
