"""Local models, through transformers. docs/architecture.md explains the decoder."""
