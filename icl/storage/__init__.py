"""Records, the manifest and the cache: the only code that knows a stored file's name or fields."""
