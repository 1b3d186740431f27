"""The rewrites that make a graph fast. graph/compiler.py gives their order."""
