"""What host and guest say to each other: `frames` for the messages, `values` for what is in them."""
