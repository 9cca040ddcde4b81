"""Each module proposes laws of one kind. `law_search.py` decides which to run."""
