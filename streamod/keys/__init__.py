"""Records sent to their keys, and what each key holds."""
