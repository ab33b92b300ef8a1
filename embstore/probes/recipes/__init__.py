"""What a study asks, as its TOML file declares it."""
