"""Where a record states its time, and what time that is."""
