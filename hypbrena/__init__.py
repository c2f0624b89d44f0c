"""Tell which image a person saw from their brain activity."""
