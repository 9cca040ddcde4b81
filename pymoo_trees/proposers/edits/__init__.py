"""The search for laws by general edits. The kernels do the edits, and this gives them rows, views and restarts."""
