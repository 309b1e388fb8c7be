"""Streaming outlier detection for logs and metrics."""
