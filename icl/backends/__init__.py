"""Request -> Completion. The only code that imports torch, transformers or openai."""
