"""Finding tokens in a corpus's annotations, selecting them and correcting them. No torch."""
