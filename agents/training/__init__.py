"""The training loop, and the parts that every learner is made of."""
