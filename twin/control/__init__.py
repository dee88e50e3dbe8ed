"""What a controller sees, what it answers, and how one plays episodes."""
