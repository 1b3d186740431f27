/* Operators that use every service of operator.h, and misuse some. */
#include <caffe_lite/operator.h>
#include <string.h>

static int open_rows(cfl_call *call) {
    call->outputs[0].rank = 1, call->outputs[0].shape[0] = CFL_UNKNOWN;
    return CFL_OK;
}

/* Works in float64 on the CPU, whatever the input's dtype and device. */
static int positives(cfl_call *call) {
    cfl_tensor wide;
    int64_t count = 0;
    if (cfl_temporary(call, &wide, &call->inputs[0], CFL_FLOAT64, CFL_CPU) || cfl_copy(call, &wide, &call->inputs[0]))
        return CFL_FAILED;
    double *values = wide.data;
    for (int64_t i = 0; i < wide.size; i++)
        if (values[i] > 0) values[count++] = values[i];
    if (cfl_size_output(call, 0, &count)) return CFL_FAILED;
    wide.size = count;
    return cfl_copy(call, &call->outputs[0], &wide);
}

static int through_integers(cfl_call *call) {
    cfl_tensor whole;
    if (cfl_temporary(call, &whole, &call->inputs[0], CFL_INT32, call->inputs[0].device)) return CFL_FAILED;
    return cfl_copy(call, &whole, &call->inputs[0]) || cfl_copy(call, &call->outputs[0], &whole);
}

static const cfl_argument echoed[] = {
    {"count", "", {.kind = CFL_INT}, 1},   {"word", "", {.kind = CFL_STRING, .s = "abc"}, 0},
    {"ints", "", {.kind = CFL_INTS}, 0},   {"floats", "", {.kind = CFL_FLOATS}, 0},
    {0},
};

static int echo_infer(cfl_call *call) {
    call->outputs[0] = (cfl_tensor){.dtype = CFL_FLOAT64, .rank = 1, .shape = {4}};
    return CFL_OK;
}

static int echo(cfl_call *call) {
    const cfl_value *given = call->arguments;
    double *y = call->outputs[0].data;
    y[0] = (double)given[0].i, y[1] = (double)strlen(given[1].s), y[2] = y[3] = 0;
    for (int64_t i = 0; i < given[2].count; i++) y[2] += (double)given[2].ints[i];
    for (int64_t i = 0; i < given[3].count; i++) y[3] += given[3].floats[i];
    return CFL_OK;
}

static const cfl_argument mistakes[] = {{"mistake", "", {.kind = CFL_INT}, 1}, {0}};

static int careless_infer(cfl_call *call) {
    switch (call->arguments[0].i) {
    case 0: call->outputs[0].rank = 99; break;
    case 1: call->outputs[0].dtype = 4; break;
    case 2: call->outputs[0].shape[0] = -7; break;
    case 3: return cfl_parallel(call, 1, 1, NULL, NULL);
    case 4: call->outputs[0].shape[0] = CFL_UNKNOWN; break;
    }
    return CFL_OK;
}

static int failing_part(cfl_call *call, void *shared, int64_t begin, int64_t end) {
    return shared || begin > 500000 || end <= 500000 ? CFL_OK : cfl_fail(call, "item %d is 100%% wrong", 500000);
}

static int careless(cfl_call *call) {
    cfl_tensor made;
    switch (call->arguments[0].i) {
    case 5: return 42;
    case 6: return cfl_parallel(call, 1000000, 100, failing_part, NULL);
    case 7: return cfl_temporary(call, &made, &call->inputs[0], CFL_FLOAT32, CFL_GPU);
    case 8: return cfl_launch(call, "kernel", 1, 1, NULL, 0);
    case 9: return cfl_size_output(call, 3, NULL);
    case 10: return made = call->inputs[0], made.size++, cfl_copy(call, &call->outputs[0], &made);
    case 11: cfl_fail(call, "said, but not returned");
    }
    return CFL_OK;
}

static const char *const changes[] = {"Takes `word`.", NULL};
static const cfl_operator operators_[] = {
    {"Positives", "The values above zero.", "X", "Y", NULL, CFL_DTYPE(CFL_INT32) | CFL_DTYPE(CFL_FLOAT16), open_rows,
     positives, positives},
    {"Truncate", "", "X others*", "Y", .cpu = through_integers, .gpu = through_integers},
    {"Echo", "", "", "Y", echoed, 0, echo_infer, echo, .changes = changes},
    {"Careless", "", "X", "Y", mistakes, 0, careless_infer, careless},
};

CFL_LIBRARY(&operators_[0], &operators_[1], &operators_[2], &operators_[3])
