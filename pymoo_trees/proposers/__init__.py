"""Solvers that read a formula off the data. They know nothing of pymoo."""
