"""An xlsx or xlsm file in memory: its parts, sheets, cells and styles. What is not changed is saved as it was."""
