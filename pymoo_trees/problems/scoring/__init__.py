"""What a `Scorer` draws on: samples of the rows, templates and the scale of the guards."""
