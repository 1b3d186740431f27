"""Queues, through which nets on different threads hand each other blobs."""
