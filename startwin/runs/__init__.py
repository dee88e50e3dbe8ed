"""What commands store: run folders, checkpoints and logs."""
