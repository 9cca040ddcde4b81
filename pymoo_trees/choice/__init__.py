"""From the last population to the models of the front."""
