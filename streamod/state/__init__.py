"""Saved state: its encoding, its snapshots and the folder that holds them."""
