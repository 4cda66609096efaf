"""Sources, tokenizers, the token cache and batches."""
