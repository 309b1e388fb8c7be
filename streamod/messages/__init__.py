"""Free text as templates and the numbers inside them."""
