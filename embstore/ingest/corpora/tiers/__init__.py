"""Which of an annotation file's tiers hold whose speech."""
