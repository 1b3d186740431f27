"""Small ONNX models for the tests of serving."""

import numpy as np
from onnx_tools import onnx, parse


def decoder():
    """Scores the next token from the sum of all unmasked tokens' vectors, which it keeps as its cache."""
    random = np.random.default_rng(0)
    model = parse(
        """(int64[batch, new] ids, int64[batch, total] mask, float[batch, past, 4] past)
            => (float[batch, 1, 10] logits, float[batch, total, 4] present) {
            vectors = Gather(table, ids)
            present = Concat<axis = 1>(past, vectors)
            shares = Cast<to = 1>(mask)
            row = Unsqueeze(shares, one)
            sum = MatMul(row, present)
            logits = MatMul(sum, head)
        }""",
        opset=17,
        table=random.standard_normal((10, 4), np.float32),
        head=random.standard_normal((4, 10), np.float32),
        one=np.int64([1]),
    )
    model.producer_name, model.producer_version, model.model_version = "tests", "1.2", 3
    model.doc_string, model.graph.doc_string, model.domain = "A toy", "Its graph", "org.example"
    onnx.helper.set_model_props(model, {"license": "MIT"})
    return model
