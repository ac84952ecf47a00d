"""What `trim` and `pick` found: the ending, the tables, the export and the page."""
