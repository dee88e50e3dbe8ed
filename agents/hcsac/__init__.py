"""HC-SAC: its two actors, its critics and its update."""
