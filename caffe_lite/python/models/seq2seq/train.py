"""Trains a translation model on a parallel corpus."""

from __future__ import annotations

import argparse
import logging
import math
import os
import random
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from caffe_lite.ops.schema.gradients import GradientSlice
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.atomic import atomic_write
from caffe_lite.python import core, workspace
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.models.seq2seq import options, seq2seq_util
from caffe_lite.python.models.seq2seq.corpus import Batch, Pair, gen_batches, prepare_batch
from caffe_lite.python.models.seq2seq.seq2seq_model_helper import Seq2SeqModelHelper
from caffe_lite.python.optimizer.base import on_cpu, one
from caffe_lite.python.references import BlobReference

__all__ = ["Batch", "Seq2SeqModelCaffe2", "gen_batches", "main", "prepare_batch", "run_seq2seq_model"]

logger = logging.getLogger(__name__)


class Seq2SeqModelCaffe2:
    """The training net `model.net` and the `forward_net`, in the current workspace. A `with` block ends by clearing it.

    docs/recurrent.md lists the `model_params`. With `num_gpus` of 0 it runs on the CPU, on at most `num_cpus` threads.
    """

    def __init__(
        self,
        model_params: Mapping[str, Any],
        source_vocab_size: int,
        target_vocab_size: int,
        num_gpus: int = 1,
        num_cpus: int | None = None,
    ) -> None:
        self.model_params, self.batch_size = model_params, model_params["batch_size"]
        self.encoder_params = model_params["encoder_type"]
        self.source_vocab_size, self.target_vocab_size = source_vocab_size, target_vocab_size
        self.num_gpus, self.num_cpus = num_gpus, num_cpus
        if num_gpus and self.batch_size % num_gpus:
            raise AssertionError(f"a batch of {self.batch_size} cannot be shared evenly among {num_gpus} GPUs")
        self._prefixes = [f"gpu_{at}/" for at in range(num_gpus)] or [""]
        if num_cpus is not None:
            workspace.GlobalInit(["caffe2", f"--caffe2_omp_num_threads={min(num_cpus, os.cpu_count() or 1)}"])

    def __enter__(self) -> Seq2SeqModelCaffe2:
        return self

    def __exit__(self, *_: object) -> None:
        workspace.ResetWorkspace()

    # Building

    def initialize_from_scratch(self) -> None:
        self.model, evaluated = self._new_model(), self._new_model()
        self.forward_net, update = evaluated.net, partial(self.norm_clipped_grad_update, scope="dense_update")
        if self.num_gpus:
            from caffe_lite.python import data_parallel_model

            parallelize = partial(data_parallel_model.Parallelize_GPU, devices=list(range(self.num_gpus)))
            parallelize(evaluated, lambda _: None, self.forward_model_build_fun)
            parallelize(self.model, lambda _: None, lambda model, _: self.model_build_fun(model), update)
        else:
            self.forward_model_build_fun(evaluated)
            self.model.AddGradientOperators(self.model_build_fun(self.model))
            update(self.model)
        self.norm_clipped_sparse_grad_update(self.model, "sparse_update")
        workspace.RunNetOnce(self.model.param_init_net)
        for net in (self.model.net, self.forward_net):
            workspace.CreateNet(net, input_blobs=list(map(str, net.external_inputs)))

    def _new_model(self) -> Seq2SeqModelHelper:
        """With what all devices share."""
        model, params = Seq2SeqModelHelper(), self.model_params

        def table(side: str, words: int) -> BlobReference:
            bound, shape = math.sqrt(3), [words, params[f"{side}_embedding_size"]]  # for a variance of 1
            return model.AddParam(f"{side}_embeddings", ("UniformFill", {"shape": shape, "min": -bound, "max": bound}))

        with on_cpu():
            rate = float(params["optimizer_params"]["learning_rate"])
            self.learning_rate = model.AddParam("learning_rate", init_value=rate, trainable=False)
            self.global_step = model.AddParam("global_step", init_value=0, trainable=False)
            self.start_time = model.AddParam("start_time", init_value=time.time(), trainable=False)
            self.encoder_embeddings = table("encoder", self.source_vocab_size)
            self.decoder_embeddings = table("decoder", self.target_vocab_size)
        return model

    def model_build_fun(
        self, model: ModelHelper, forward_only: bool = False, loss_scale: float | None = None
    ) -> list[BlobReference]:
        """Adds one device's share of the loss: its words' cross-entropy, over the whole batch's number of sentences."""
        net, params, layers = model.net, self.model_params, self.model_params["decoder_layer_configs"]
        sources, source_lengths, inputs, lengths, targets, weights = net.AddScopedExternalInputs(*Batch._fields)
        source_words = self.source_vocab_size, self.encoder_embeddings, params["encoder_embedding_size"]
        target_words = self.target_vocab_size, self.decoder_embeddings, params["decoder_embedding_size"]
        encoded = seq2seq_util.build_embedding_encoder(
            model,
            self.encoder_params,
            len(layers),
            sources,
            source_lengths,
            *source_words,
            params["attention"] != "none",
            self.num_gpus,
            forward_only,
        )
        settings = params["attention"], forward_only, self.num_gpus
        decoded = seq2seq_util.build_embedding_decoder(
            model, layers, inputs, lengths, source_lengths, *encoded, *target_words, *settings
        )
        logits = seq2seq_util.output_projection(model, *decoded, self.target_vocab_size, params["decoder_softmax_size"])
        labels = [net.FlattenToVec(targets), net.FlattenToVec(weights)]
        _, mean = net.SoftmaxWithLoss([logits, *labels], ["output_probs", "loss_per_word"], only_loss=True)
        total = net.Mul([mean, net.SumElements(weights, "num_words")], "total_loss_scalar")
        return [net.Scale(total, "total_loss_scalar_weighted", scale=1 / self.batch_size)]

    def forward_model_build_fun(self, model: ModelHelper, loss_scale: float | None = None) -> list[BlobReference]:
        return self.model_build_fun(model, forward_only=True, loss_scale=loss_scale)

    def norm_clipped_grad_update(self, model: ModelHelper, scope: str) -> None:
        """Gradient descent on the parameters with dense gradients, which are clipped by their joint norm."""
        rate = model.net.CopyCPUToGPU(self.learning_rate, "LR") if self.num_gpus else self.learning_rate
        self._descend(model, scope, rate, sparse=False)

    def norm_clipped_sparse_grad_update(self, model: ModelHelper, scope: str) -> None:
        """The same for the embeddings, which have a norm of their own."""
        self._descend(model, scope, self.learning_rate, sparse=True)

    def _descend(self, model: ModelHelper, scope: str, rate: BlobReference, *, sparse: bool) -> None:
        net, found = model.net, model.param_to_grad
        params = [param for param in model.GetParams() if param in found]
        params = [param for param in params if isinstance(found[param], GradientSlice) == sparse]
        gradients = [list(found[param]) if sparse else [found[param]] for param in params]
        with core.NameScope(scope):
            norm = net.Sqrt(net.Sum([net.SumSqrElements(gradient[-1]) for gradient in gradients]), "global_norm")
            limit = net.ConstantFill([], "clip_norm", shape=[], value=float(self.model_params["max_gradient_norm"]))
            step = net.Negative(net.Mul([rate, net.Div([limit, net.Max([norm, limit])], "norm_ratio")]))
            kept = one(model.param_init_net)
        for param, gradient in zip(params, gradients):
            (net.ScatterWeightedSum if sparse else net.WeightedSum)([param, kept, *gradient, step], param)

    # Running

    def total_loss_scalar(self) -> Any:
        return sum(workspace.FetchBlob(f"{prefix}total_loss_scalar") for prefix in self._prefixes)

    def get_current_step(self) -> Any:
        return workspace.FetchBlob(self.global_step)[0]

    def inc_current_step(self) -> None:
        workspace.FeedBlob(self.global_step, workspace.FetchBlob(self.global_step) + 1)

    def step(self, batch: Sequence[Pair], forward_only: bool) -> Any:
        """Gives the batch's summed loss, and unless `forward_only` learns from it."""
        for at, prefix in enumerate(self._prefixes):
            for name, array in prepare_batch(batch[at :: len(self._prefixes)])._asdict().items():
                on_gpu = self.num_gpus and not name.endswith("_inputs")  # tokens go where the embeddings are
                device = core.DeviceOption(workspace.GpuDeviceType, at) if on_gpu else core.DeviceOption(caffe2_pb2.CPU)
                workspace.FeedBlob(prefix + name, array, device)
        workspace.RunNet(self.forward_net if forward_only else self.model.net)
        if not forward_only:
            self.inc_current_step()
        return self.total_loss_scalar()

    def save(self, checkpoint_path_prefix: str, current_step: int) -> str:
        """Writes the minidb `<prefix>-<step>`, and names it in the file `checkpoint` beside it."""
        path = f"{checkpoint_path_prefix}-{current_step}"
        database: dict[str, Any] = {"db": path, "db_type": "minidb", "absolute_path": True}
        workspace.RunOperatorOnce(core.CreateOperator("Save", self.model.GetAllParams(), [], **database))
        listing = "".join(f'{key}: "{path}"\n' for key in ("model_checkpoint_path", "all_model_checkpoint_paths"))
        with atomic_write(Path(path).with_name("checkpoint")) as file:
            file.write(os.fsencode(listing))
        return path


def run_seq2seq_model(args: argparse.Namespace, model_params: Mapping[str, Any]) -> None:
    vocabs = [seq2seq_util.gen_vocab(file, args.unk_threshold) for file in (args.source_corpus, args.target_corpus)]
    settings = vocabs[0], vocabs[1], model_params["batch_size"], args.max_length
    training = gen_batches(args.source_corpus, args.target_corpus, *settings)
    held_out = gen_batches(args.source_corpus_eval, args.target_corpus_eval, *settings)
    if not training:
        raise ValueError(f"{args.source_corpus} has no sentence to train on")
    logger.info("%d source words, %d target words, %d batches", *map(len, vocabs), len(training))
    with Seq2SeqModelCaffe2(model_params, len(vocabs[0]), len(vocabs[1]), args.num_gpus) as model:
        model.initialize_from_scratch()
        for epoch in range(args.epochs):
            loss = sum(model.step(batch, forward_only=False) for batch in training)
            held_out_loss = sum(model.step(batch, forward_only=True) for batch in held_out)
            logger.info("epoch %d: training loss %g, eval loss %g", epoch, loss, held_out_loss)
            if args.checkpoint is not None:
                model.save(args.checkpoint, epoch)


def main() -> None:
    parser = options.model_parser(__doc__)
    parser.add_argument("--source-corpus-eval", required=True, help="sentences to measure the loss on")
    parser.add_argument("--target-corpus-eval", required=True, help="their translations")
    parser.add_argument("--max-length", type=int, help="leave out sentences of more words")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--learning-rate", type=float, default=0.5)
    parser.add_argument("--max-gradient-norm", type=float, default=1.0, help="clip the gradients to this norm")
    parser.add_argument("--num-gpus", type=int, default=0)
    parser.add_argument("--checkpoint", metavar="PREFIX", help="save PREFIX-<epoch> after each epoch")
    args = parser.parse_args()
    params = options.model_params_of(parser, args)
    params.update(batch_size=args.batch_size, max_gradient_norm=args.max_gradient_norm)
    params.update(optimizer_params={"learning_rate": args.learning_rate})
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    random.seed(31415)  # the order of the batches
    run_seq2seq_model(args, params)


if __name__ == "__main__":
    main()
