"""Ways to compute normal-form values: the draft, and the generators that feed the e-graph."""
