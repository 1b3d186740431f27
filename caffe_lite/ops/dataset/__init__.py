"""Data sets in memory and in text files, indexes, maps and collectors."""
