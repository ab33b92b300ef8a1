"""What a store's writers and readers both need, and errors."""
