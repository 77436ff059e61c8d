"""Source text to tokens and trees."""
