"""One tool call: schema, stub, permission, limits, retries and search."""
