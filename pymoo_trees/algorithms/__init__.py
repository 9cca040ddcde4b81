"""Ready pymoo algorithms for trees, and the presets that name them."""
