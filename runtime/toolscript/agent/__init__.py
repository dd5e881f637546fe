"""The conversation with the model. `loop.py` is the place to start reading."""
