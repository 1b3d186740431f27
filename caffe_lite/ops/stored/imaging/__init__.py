"""What ImageInput is made of. Its modules need Pillow, so they are imported when a net with one is created."""
