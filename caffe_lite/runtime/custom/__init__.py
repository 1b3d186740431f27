"""Users' own operators, in Python and in C."""
