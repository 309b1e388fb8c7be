"""Fields sorted into numbers, categories and messages."""
