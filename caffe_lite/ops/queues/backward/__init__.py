"""The gradient rules of the operators on queues."""
