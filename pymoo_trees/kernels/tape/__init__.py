"""Running a tree: values, derivatives, bounds and sizes."""
