"""Records true call stacks of real programs, and scores stack walkers by them."""
