"""Training runs. Only this package knows Hydra and Lightning."""
