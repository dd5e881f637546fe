"""The conversation with the model: loop, modes, context budget and result."""
