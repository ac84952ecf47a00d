"""Prompts to answers and likelihoods: the prefix-tree decoder, and the plain one."""
