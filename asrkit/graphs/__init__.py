"""Chains and graphs of emitting states, their builders, and the sum and max sweeps over them."""
