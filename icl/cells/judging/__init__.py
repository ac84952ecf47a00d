"""A model that scores answers: its prompt, how it is asked, and what records hold of it."""
