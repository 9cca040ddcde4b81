"""Pictures of plain tables and graphs. Nothing here knows of models or runs."""
