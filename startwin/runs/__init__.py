"""What commands store: run folders, checkpoints and logs."""

RUN_FILE, POLICY_FILE, CHECKPOINT_FILE, SITE_FOLDER = "run.json", "policy.safetensors", "checkpoint.safetensors", "site"
