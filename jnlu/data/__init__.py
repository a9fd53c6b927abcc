"""From files to rows: sources, readers, splits and the overlap guard."""
