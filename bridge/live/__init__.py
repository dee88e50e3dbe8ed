"""A running SUMO, and the demand that it drives."""
