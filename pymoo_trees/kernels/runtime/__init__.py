"""Compiling, threads, and the memory that kernels work in."""
