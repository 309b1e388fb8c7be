"""Connections between streamod and other systems. No adapter imports another."""
