# A submission also needs its sender's email, the project's url, and an install.sh that installs it from there.
name: pymoo-trees
authors:
  - The pymoo-trees project
description: |
  Multi-objective genetic programming with modular trees, on pymoo. Trees read one another, and their weighted sum is
  the formula. Solvers propose laws and sparse additive models, and description length chooses from the front.
