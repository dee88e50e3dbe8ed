"""What commands print, and the tables that they read."""
