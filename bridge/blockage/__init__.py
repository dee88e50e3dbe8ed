"""Which rays the buildings block."""
