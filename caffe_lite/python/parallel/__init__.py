"""Training on several devices and ranks: what `distributed`, `data_parallel_model` and `muji` are made of."""
