"""What an operator's schema is written with: Operator, Spec, symbolic sizes, arguments and the registry."""
