"""The commands of `icl-study`, one module each."""
