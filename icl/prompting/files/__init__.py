"""The user's own prompt: a file of text or of chat messages, which is sent as it is written."""
