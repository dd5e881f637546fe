"""What a tool is, and what the model is told of it. Calling one is the job of `toolscript.dispatch`.

`tool` has the `Tool` class, `describe` reads what a function takes and returns, and `catalog` holds a set of tools.
"""
