"""pymoo problems whose one variable is a genome."""
