"""Tables as people save them: reading, choosing the inputs and targets, and writing CSV."""

from pymoo_trees.tables.names import find_column
from pymoo_trees.tables.reading import read_table
from pymoo_trees.tables.training import TrainingTable, split_table
from pymoo_trees.tables.writing import write_csv

__all__ = ["TrainingTable", "find_column", "read_table", "split_table", "write_csv"]
