"""Audio, corpora, batches and augmentation."""
