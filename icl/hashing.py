"""Fingerprints and random generators that are the same in every process."""

import hashlib
import json
import random


def fingerprint(*parts: object) -> str:
    """32 hex digits that stand for any JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def generator(*purpose: object) -> random.Random:
    """A generator for one random choice, derived from what the choice is for."""
    return random.Random(int(fingerprint(*purpose), 16))
