"""The general edits: a formula is grown where its residuals point, fitted, and pruned."""
