"""Loading a user's own controllers, rewards and laws."""
