"""Cells of bytes, read as numbers, quantities and texts."""
