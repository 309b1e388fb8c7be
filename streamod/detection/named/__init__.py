"""The published methods: FNOD, INFLOF and LOF, with NPF and K-means pruning."""
