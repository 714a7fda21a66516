"""From neighbours to predictions: targets, row weights and the vote."""
