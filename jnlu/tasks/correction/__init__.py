"""Correcting kanji conversion errors: the kind, its methods, its scores, and made-up errors to learn from."""
