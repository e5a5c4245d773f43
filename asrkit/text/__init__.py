"""The text side: normalisation, tokens, phone sets, lexicons and n-gram models."""
