"""Sources of questions. `readers` turns files into rows, and `rows` turns those into examples."""
