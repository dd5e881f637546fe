"""What a tool is: its description, its stub, and the catalog that holds and searches them."""
