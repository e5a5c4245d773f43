"""Forced alignment, and the refinement of its boundaries."""
