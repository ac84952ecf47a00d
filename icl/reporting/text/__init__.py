"""Results in words, for the terminal, the page and the captions."""
