"""One cell: from its stored spec to its prompts, its answers and its scores."""
