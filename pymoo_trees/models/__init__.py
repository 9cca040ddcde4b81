"""What a user keeps: models, fronts, their exports and their files."""
