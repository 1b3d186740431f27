"""Operators for object detection: proposals, suppression, and features of regions of interest (RoIs)."""
