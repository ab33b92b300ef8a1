"""From a recipe and a corpus's tables to each experiment's tokens, labels and splits."""
