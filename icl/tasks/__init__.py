"""What is asked of the model, and how its reply becomes a prediction and scores."""
