"""The cars of each slot: their recordings, their windows and their seats."""
