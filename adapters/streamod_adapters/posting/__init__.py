"""What the sinks that post incidents over HTTP have in common."""
