"""What can be predicted without a speech model, and what a layer adds to that."""
