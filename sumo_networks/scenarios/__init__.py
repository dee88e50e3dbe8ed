"""A user's SUMO files: scenarios, polygons and floating-car data."""
