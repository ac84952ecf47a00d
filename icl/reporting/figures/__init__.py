"""The figures: which a study gets, how they are drawn, and their files."""
