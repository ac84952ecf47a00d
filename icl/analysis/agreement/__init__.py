"""Agreement: the predictions of one cell, the reference, stand in for the right answers."""
