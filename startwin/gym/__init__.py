"""The twin as a Gymnasium environment."""
