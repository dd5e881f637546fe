"""From a function or a schema to what the model reads, and to the check of what it sends."""
