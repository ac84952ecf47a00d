"""Learn what in a few-shot prompt makes a language model answer well."""
