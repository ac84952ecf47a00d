"""Select, perturb, render and fit: from examples to requests. Pure, but for the token counter."""
