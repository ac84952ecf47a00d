"""From a file to its rows, with one module for each format. `files` chooses among them."""
