"""Inner loops on plain arrays."""
