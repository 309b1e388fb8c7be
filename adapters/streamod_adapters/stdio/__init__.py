"""Standard output and standard error: JSON Lines in a pipe, readable text on a terminal."""
