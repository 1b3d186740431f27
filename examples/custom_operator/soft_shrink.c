/* A custom operator with its gradient, for float32 and float64, on the CPU and on a GPU. */
#include <caffe_lite/operator.h>

static const cfl_argument arguments[] = {
    {.name = "threshold", .doc = "How far values move.", .value = {.kind = CFL_FLOAT, .f = 0.5}},
    {0},
};

/* Every output starts out like the first input, so there is only checking to do. */
static int infer(cfl_call *call) {
    const cfl_tensor *x = &call->inputs[0];
    if (!(call->arguments[0].f >= 0)) return cfl_fail(call, "threshold %g is negative", call->arguments[0].f);
    for (int i = 1; i < call->input_count; i++)
        if (call->inputs[i].size != x->size || call->inputs[i].dtype != x->dtype)
            return cfl_fail(call, "dY must have the size and the dtype of X");
    return CFL_OK;
}

static int64_t flops(cfl_call *call) { return call->inputs[0].size; }

/* One input means the forward pass, and two the gradient. */
#define DEFINE_PART(name, real)                                                                    \
    static int name(cfl_call *call, void *shared, int64_t begin, int64_t end) {                    \
        const real *x = call->inputs[0].data, *dy = shared, threshold = (real)call->arguments[0].f; \
        real *y = call->outputs[0].data;                                                           \
        for (int64_t i = begin; i < end; i++) {                                                    \
            const real kept = dy ? dy[i] : x[i] - (x[i] < 0 ? -threshold : threshold);             \
            y[i] = x[i] >= -threshold && x[i] <= threshold ? 0 : kept;                             \
        }                                                                                          \
        return CFL_OK;                                                                             \
    }
DEFINE_PART(part32, float)
DEFINE_PART(part64, double)

static int cpu(cfl_call *call) {
    const cfl_tensor *x = &call->inputs[0];
    void *dy = call->input_count > 1 ? call->inputs[1].data : NULL;
    return cfl_parallel(call, x->size, 1, x->dtype == CFL_FLOAT32 ? part32 : part64, dy);
}

static int gpu(cfl_call *call) {
    const cfl_tensor *x = &call->inputs[0];
    const cfl_value values[] = {
        {.kind = CFL_TENSOR, .tensor = x},
        {.kind = CFL_TENSOR, .tensor = &call->inputs[call->input_count - 1]},
        {.kind = CFL_TENSOR, .tensor = &call->outputs[0]},
        {.kind = CFL_INT, .i = x->size},
        {.kind = CFL_INT, .i = call->input_count > 1},
        call->arguments[0],
    };
    return cfl_launch(call, x->dtype == CFL_FLOAT32 ? "shrink32" : "shrink64", (x->size + 255) / 256, 256, values, 6);
}

#define SHARED                                                                                        \
    .arguments = arguments, .dtypes = CFL_DTYPE(CFL_FLOAT32) | CFL_DTYPE(CFL_FLOAT64), .infer = infer, \
    .cpu = cpu, .gpu = gpu, .flops = flops

static const cfl_operator soft_shrink = {
    .name = "SoftShrink",
    .doc = "Moves each value towards zero by `threshold`, and no further than zero.",
    .inputs = "X",
    .outputs = "Y",
    SHARED,
};

static const cfl_operator soft_shrink_gradient = {
    .name = "SoftShrinkGradient",
    .doc = "Passes the gradient on where the value was beyond `threshold`.",
    .gradient_of = "SoftShrink",
    .inputs = "X dY",
    .outputs = "dX",
    SHARED,
};

CFL_LIBRARY(&soft_shrink, &soft_shrink_gradient)
