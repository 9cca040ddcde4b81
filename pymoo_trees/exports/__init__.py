"""A model as text, SymPy, LaTeX, source code and a drawing."""
