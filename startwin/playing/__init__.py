"""Setting up a twin and a controller, and playing test episodes."""
