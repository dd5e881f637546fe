"""Reading a function or a JSON schema into an `Interface`: what the tool takes and returns, and its validator."""
