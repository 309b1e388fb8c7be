"""From bytes, or from Python objects, to batches of records."""
