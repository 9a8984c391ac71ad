"""Models that give each row a set of classes."""
