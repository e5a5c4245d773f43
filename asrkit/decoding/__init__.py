"""Searches: (B, T, V) frame scores and lengths to ranked hypotheses for each utterance."""
