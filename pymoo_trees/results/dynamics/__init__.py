"""Trajectories, and the model that holds their rates."""
