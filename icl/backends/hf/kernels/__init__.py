"""Faster arithmetic for the CPU."""
