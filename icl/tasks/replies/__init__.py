"""Finding the answer in what a model wrote, and comparing it with a gold answer."""
