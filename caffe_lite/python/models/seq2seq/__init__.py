"""A translation model: an LSTM encoder, a decoder with attention, training and beam search."""
