"""What text means: numbers, dates and the words of tables. The reader, the writer and the editor share it."""
