"""Data sets that are drawn from known laws and systems, so that a result can be held against the truth."""
