"""What a study gives its reader, from its stored results."""
