"""What users write by hand: sheets and text."""
