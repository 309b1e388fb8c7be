"""A replay of saved input as one page of charts."""
