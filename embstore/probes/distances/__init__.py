"""What is made of distances between tokens: neighbours, ABX, projections and speakers' scores."""
