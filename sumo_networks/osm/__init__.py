"""OpenStreetMap: downloading it, and reading its roads and buildings."""
