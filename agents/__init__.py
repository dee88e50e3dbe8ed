"""Controllers: HC-SAC, the fixed schemes and the pieces that they share."""
