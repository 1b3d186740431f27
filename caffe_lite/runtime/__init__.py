"""Workspaces, nets and predictors."""
