# kernels/sequence.h. Declarations only: `<const cl_sequence*>cpu.table("sequence")` is the table.
from libc.stdint cimport int32_t, int64_t

cdef extern from "sequence.h" nogil:
    enum:
        CL_LSTM_EXAMPLES
        CL_LSTM_SLACK

    ctypedef struct cl_lstm:
        int64_t batch, width
        float forget_bias
        int drop_states, is_gru
        const int64_t* lengths
        const float* weights
        const float* bias
        const float* input
        float** gates
        float* hidden
        float* cell
        const float* doutputs[2]
        float* dstates[2]
        float* dgates

    ctypedef struct cl_sequence:
        void (*lstm)(const float* gates, const float* cell, float* new_hidden, float* new_cell, int64_t width,
                     float forget_bias) noexcept nogil
        void (*gru)(const float* gates, const float* hidden, float* new_hidden, int64_t width) noexcept nogil
        void (*lstm_gradient)(const float* gates, const float* cell, const float* new_cell, const float* dnew_hidden,
                              const float* dnew_cell, float* dcell, float* dgates, int64_t width,
                              float forget_bias) noexcept nogil
        void (*gru_gradient)(const float* gates, const float* hidden, const float* dnew_hidden, float* dhidden,
                             float* dgates, int64_t width) noexcept nogil
        void (*lstm_pack)(const float* weights, int64_t width, int backward, float* packed) noexcept nogil
        int (*lstm_steps)(const cl_lstm* lstm, int64_t begin, int64_t end, int64_t first, int64_t stop) noexcept nogil
        void (*lstm_steps_back)(
            const cl_lstm* lstm, int64_t begin, int64_t end, int64_t first, int64_t stop) noexcept nogil
        int32_t (*first_largest)(const float* x, int32_t count) noexcept nogil
