"""All that runs inside the sandbox. It never imports the host."""
