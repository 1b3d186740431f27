"""The recurrent cells that `rnn_cell` and `gru_cell` export."""
