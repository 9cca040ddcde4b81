"""What a user keeps: models, fronts, their errors and their files."""
