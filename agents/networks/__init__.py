"""The features, layers and actors that all learners share."""
