"""Error rates and their intervals. Nothing here imports torch."""
