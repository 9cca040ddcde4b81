"""scikit-learn estimators: thin layers over the problems and algorithms."""
