"""A source-filter speech synthesiser, which makes the default corpus."""
