"""The command-line options that describe a model. Training and translation must be given the same ones."""

from __future__ import annotations

import argparse
from typing import Any

_SIZES = {
    "--unk-threshold": (50, "a word must occur more often than this to be in the vocabulary"),
    "--encoder-cell-num-units": (512, "the units of an encoder layer"),
    "--encoder-num-layers": (2, "the encoder's layers"),
    "--encoder-embedding-size": (256, "the size of a source word's embedding"),
    "--decoder-cell-num-units": (512, "the units of a decoder layer"),
    "--decoder-num-layers": (2, "the decoder's layers"),
    "--decoder-embedding-size": (512, "the size of a target word's embedding"),
    "--decoder-softmax-size": (None, "the units of a layer before the softmax"),
}


def model_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--source-corpus", required=True, help="the training sentences, one a line")
    parser.add_argument("--target-corpus", required=True, help="their translations")
    parser.add_argument("--use-attention", action="store_true", help="have the decoder attend to the source")
    parser.add_argument(
        "--use-bidirectional-encoder",
        action="store_true",
        help="have the first encoder layer read both ways; every encoder LSTM then has half the units",
    )
    for name, (default, meaning) in _SIZES.items():
        parser.add_argument(name, type=int, default=default, metavar="N", help=f"{meaning} (default: {default})")
    return parser


def model_params_of(parser: argparse.ArgumentParser, args: argparse.Namespace) -> dict[str, Any]:
    units, odd = divmod(args.encoder_cell_num_units, 2 if args.use_bidirectional_encoder else 1)
    if odd:
        parser.error("a bidirectional encoder needs an even --encoder-cell-num-units")
    if min(args.encoder_num_layers, args.decoder_num_layers) < 1:
        parser.error("the encoder and the decoder each need a layer")
    return {
        "attention": "regular" if args.use_attention else "none",
        "encoder_type": {
            "encoder_layer_configs": [{"num_units": units} for _ in range(args.encoder_num_layers)],
            "use_bidirectional_encoder": args.use_bidirectional_encoder,
        },
        "decoder_layer_configs": [{"num_units": args.decoder_cell_num_units} for _ in range(args.decoder_num_layers)],
        "encoder_embedding_size": args.encoder_embedding_size,
        "decoder_embedding_size": args.decoder_embedding_size,
        "decoder_softmax_size": args.decoder_softmax_size,
    }
