"""What a picture of a slot shows, and drawing it in sumo-gui."""
