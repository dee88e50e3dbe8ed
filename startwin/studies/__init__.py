"""Studies: many schemes, seeds and sweep points from one TOML file."""
