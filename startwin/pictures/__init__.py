"""Headless pictures. All of them draw on `Map`."""
