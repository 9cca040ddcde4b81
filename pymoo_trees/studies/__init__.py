"""Many runs: data sets by methods by seeds, stored one by one, then compared."""
