"""From presets, files and `--set` to a whole configuration."""
