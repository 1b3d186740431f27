"""Workspaces, nets, plans and Predictors, their observers, and operators as functions or from users."""
