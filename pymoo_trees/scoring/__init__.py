"""From genomes to scores on a table: its rows, targets and goals, and the calls of the kernels."""
