"""Exporting trained models: as an init net and a predict net, or as one database."""
