"""Each format's way from lines to cells."""
