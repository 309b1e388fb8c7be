"""The default method: distances to the records that are known to be normal."""
