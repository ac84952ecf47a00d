"""The searches for a better prompt, on arrays. They know no model, file or prose."""
