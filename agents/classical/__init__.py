"""The controllers that do not learn."""
