"""Outliers grouped into incidents, and put into words."""
