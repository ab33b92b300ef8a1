"""English phone sets, and the lexicon."""
