"""Text to token ids, with offsets into the raw text."""
