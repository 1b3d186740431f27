/* Custom operators for caffe_lite, in C99 or C++. A library built against this header links to nothing.
 *
 * Describe each operator in a cfl_operator, and name them in CFL_LIBRARY. Its functions return CFL_OK, or what cfl_fail
 * or a service returned. They run without Python's lock, on any thread and several at once, and must not throw. */
#ifndef CAFFE_LITE_OPERATOR_H
#define CAFFE_LITE_OPERATOR_H

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes whenever a library must be built again. */
#define CFL_ABI_VERSION 1

enum { CFL_OK = 0, CFL_FAILED = 1 };
enum { CFL_CPU = 0, CFL_GPU = 1 };
enum { CFL_MAX_RANK = 16, CFL_UNKNOWN = -1 };

/* The codes of Caffe2's TensorProto.DataType. */
enum {
    CFL_FLOAT32 = 1,
    CFL_INT32 = 2,
    CFL_BOOL = 5,
    CFL_UINT8 = 6,
    CFL_INT8 = 7,
    CFL_UINT16 = 8,
    CFL_INT16 = 9,
    CFL_INT64 = 10,
    CFL_FLOAT16 = 12,
    CFL_FLOAT64 = 13
};
#define CFL_DTYPE(code) (1u << (code))

/* Contiguous and row-major. `data` is NULL in `infer` and `flops`, and may be where `size` is 0. On a GPU it is a
 * handle, for cfl_launch and cfl_copy alone. */
typedef struct {
    void *data;
    int64_t size; /* the number of items; caffe_lite sets it */
    int32_t dtype, device, rank;
    int64_t shape[CFL_MAX_RANK];
} cfl_tensor;

enum { CFL_INT = 1, CFL_FLOAT, CFL_STRING, CFL_INTS, CFL_FLOATS, CFL_TENSOR };

/* An operator's argument, or a GPU kernel's. `kind` says which field holds it. */
typedef struct {
    int32_t kind;
    int64_t i;
    double f;
    const char *s;
    const int64_t *ints;
    const double *floats;
    int64_t count; /* of `ints`, of `floats`, or of the bytes in `s` */
    const cfl_tensor *tensor;
} cfl_value;

typedef struct {
    const char *name;
    const char *doc;
    cfl_value value; /* its kind and its default; a list's default is empty */
    int32_t required;
} cfl_argument;

typedef struct cfl_call cfl_call;
typedef int (*cfl_function)(cfl_call *call);
typedef int (*cfl_part)(cfl_call *call, void *shared, int64_t begin, int64_t end);

/* Use the functions below. */
typedef struct {
    int (*fail)(cfl_call *, const char *);
    int (*size_output)(cfl_call *, int32_t, const int64_t *);
    int (*temporary)(cfl_call *, cfl_tensor *);
    int (*copy)(cfl_call *, const cfl_tensor *, const cfl_tensor *);
    int (*parallel)(cfl_call *, int64_t, int64_t, cfl_part, void *);
    int (*launch)(cfl_call *, const char *, int64_t, int64_t, const cfl_value *, int32_t);
} cfl_services;

struct cfl_call {
    const cfl_services *services;
    int32_t input_count, output_count;
    const cfl_tensor *inputs;
    cfl_tensor *outputs; /* they never overlap the inputs */
    const cfl_value *arguments; /* in the order of their declaration */
};

typedef struct {
    const char *name;
    const char *doc;
    /* Names, such as "X W bias?": `name?` may be left out, `name+` stands for one or more and `name*` for any number. */
    const char *inputs, *outputs;
    const cfl_argument *arguments; /* NULL, or ended by one without a name */
    uint32_t dtypes;               /* the CFL_DTYPEs that the first input may have; 0 means float32 */
    /* Checks the inputs, and sets each output's dtype, rank and shape, which start as the first input's. A size that
     * depends on the data is CFL_UNKNOWN. Without it, all inputs must have one shape and one dtype. */
    cfl_function infer;
    /* Writes every item of every output. */
    cfl_function cpu;
    /* Optional. Records launches and copies, which are replayed until the shapes change; see cfl_copy. */
    cfl_function gpu;
    int64_t (*flops)(cfl_call *call); /* optional */
    /* Makes this the gradient of that operator. Its `inputs` and `outputs` then use that one's names, with `d` in front
     * for a gradient ("X dY" and "dX"), and it gets that one's arguments. Its own name is that one's plus "Gradient". */
    const char *gradient_of;
    /* NULL, or what changed in version 2, in version 3 and so on, ended by NULL. */
    const char *const *changes;
    /* Nonzero if it draws random numbers or does more than write its outputs. It is then never folded or dropped. */
    int32_t has_effects;
} cfl_operator;

typedef struct {
    int32_t abi_version, count;
    const cfl_operator *const *operators;
} cfl_library;

/* Sets the error, with a message as for printf: `return cfl_fail(call, "X has %d dimensions", rank);` */
static inline int cfl_fail(cfl_call *call, const char *format, ...) {
    char message[200];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    return call->services->fail(call, message);
}

/* Gives memory to an output with CFL_UNKNOWN sizes, which `sizes` replaces in order. */
static inline int cfl_size_output(cfl_call *call, int32_t index, const int64_t *sizes) {
    return call->services->size_output(call, index, sizes);
}

/* Makes an uninitialised tensor with the shape of `like`, which lasts until `cpu` or `gpu` returns. Only `gpu` may ask
 * for one on the GPU. */
static inline int cfl_temporary(cfl_call *call, cfl_tensor *made, const cfl_tensor *like, int32_t dtype, int32_t device) {
    *made = *like;
    made->dtype = dtype, made->device = device;
    return call->services->temporary(call, made);
}

/* Copies between tensors of one size, on any devices, and casts if their dtypes differ. A copy from the GPU to the CPU
 * waits for the GPU, and has `gpu` called again on every run. */
static inline int cfl_copy(cfl_call *call, const cfl_tensor *to, const cfl_tensor *from) {
    return call->services->copy(call, to, from);
}

/* From `cpu`: calls `part` over `count` items, on the thread pool if that is worth it. `item_cost` is about the
 * nanoseconds that one takes. The only service that `part` may use is cfl_fail. */
static inline int cfl_parallel(cfl_call *call, int64_t count, int64_t item_cost, cfl_part part, void *shared) {
    return call->services->parallel(call, count, item_cost, part, shared);
}

/* From `gpu`: launches an `extern "C"` kernel of the library's .cu file. A CFL_TENSOR reaches it as a pointer, a CFL_INT
 * as a long long, and a CFL_FLOAT as a float. */
static inline int cfl_launch(cfl_call *call, const char *kernel, int64_t blocks, int64_t threads,
                             const cfl_value *arguments, int32_t count) {
    return call->services->launch(call, kernel, blocks, threads, arguments, count);
}

#ifdef __cplusplus
}
#define CFL_EXTERN extern "C"
#else
#define CFL_EXTERN
#endif

#ifdef _WIN32
#define CFL_EXPORT CFL_EXTERN __declspec(dllexport)
#else
#define CFL_EXPORT CFL_EXTERN __attribute__((visibility("default")))
#endif

/* Once in a library, with the addresses of its operators. */
#define CFL_LIBRARY(...)                                                                                     \
    CFL_EXPORT const cfl_library *caffe_lite_library(void) {                                                 \
        static const cfl_operator *const operators[] = {__VA_ARGS__};                                        \
        static const cfl_library library = {CFL_ABI_VERSION, sizeof operators / sizeof *operators, operators}; \
        return &library;                                                                                     \
    }

#endif
