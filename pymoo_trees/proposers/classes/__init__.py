"""Class scores as sums of terms, chosen on the likelihood."""
