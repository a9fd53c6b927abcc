"""Plans, and the one path that trains and scores them."""
