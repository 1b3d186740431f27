"""The operators' CPU loops: one extension for each family, and the engines that the families share."""
