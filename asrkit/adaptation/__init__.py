"""Adapting to a speaker: the one place where results feed back into features."""
