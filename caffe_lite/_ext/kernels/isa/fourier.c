/* Plain C on a fixed number of lanes, which the compiler vectorizes. */
#include "fourier.h"

#include "simd/simd.h"

/* So many complex numbers are in use. */
typedef struct {
    double real[CL_FOURIER_LANES], imaginary[CL_FOURIER_LANES];
} bundle;

#define EACH_LANE for (int i = 0; i < width; i++)

CL_INLINE bundle load(cl_complexes x, int64_t at, int width) {
    bundle z;
    EACH_LANE z.real[i] = x.real[at + i], z.imaginary[i] = x.imaginary[at + i];
    return z;
}

CL_INLINE void store(cl_complexes y, int64_t at, bundle z, int width) {
    EACH_LANE y.real[at + i] = z.real[i];
    EACH_LANE y.imaginary[at + i] = z.imaginary[i];
}

/* a + sign * b */
CL_INLINE bundle add(bundle a, bundle b, double sign, int width) {
    EACH_LANE a.real[i] += sign * b.real[i], a.imaginary[i] += sign * b.imaginary[i];
    return a;
}

/* a + sign * i * b */
CL_INLINE bundle add_across(bundle a, bundle b, double sign, int width) {
    EACH_LANE a.real[i] -= sign * b.imaginary[i], a.imaginary[i] += sign * b.real[i];
    return a;
}

CL_INLINE bundle turned(bundle z, cl_complexes roots, int64_t root, int width) {
    const double c = roots.real[root], s = roots.imaginary[root];
    bundle y;
    EACH_LANE y.real[i] = z.real[i] * c - z.imaginary[i] * s, y.imaginary[i] = z.real[i] * s + z.imaginary[i] * c;
    return y;
}

/* Takes x [radix][count][run] to y [count][radix][run]. The passes before it had radices whose product is `done`. */
typedef struct {
    cl_complexes roots, x, y;
    int64_t count, done, run;
} pass;

CL_INLINE void pass_of(const pass p, int radix, int width) {
    const int64_t apart = p.count * p.run;
    for (int64_t j = 0; j < p.count; j++)
        for (int64_t at = 0; at < p.run; at += width) {
            const int64_t from = j * p.run + at, to = j * radix * p.run + at, root = j * p.done;
            if (radix == 4) {
                bundle a = load(p.x, from, width), b = load(p.x, from + apart, width);
                bundle c = load(p.x, from + 2 * apart, width), d = load(p.x, from + 3 * apart, width);
                bundle even = add(a, c, 1, width), odd = add(b, d, 1, width);
                bundle near = add(a, c, -1, width), far = add(b, d, -1, width);
                store(p.y, to, add(even, odd, 1, width), width);
                store(p.y, to + p.run, turned(add_across(near, far, -1, width), p.roots, root, width), width);
                store(p.y, to + 2 * p.run, turned(add(even, odd, -1, width), p.roots, 2 * root, width), width);
                store(p.y, to + 3 * p.run, turned(add_across(near, far, 1, width), p.roots, 3 * root, width), width);
                continue;
            }
            for (int k = 0; k < radix; k++) {
                bundle sum = load(p.x, from, width);
                for (int r = 1, turn = k; r < radix; r++, turn += turn + k < radix ? k : k - radix) {
                    bundle term = load(p.x, from + r * apart, width);
                    if (radix == 2) sum = add(sum, term, k ? -1 : 1, width);
                    else sum = add(sum, k ? turned(term, p.roots, turn * p.count * p.done, width) : term, 1, width);
                }
                store(p.y, to + k * p.run, k ? turned(sum, p.roots, k * root, width) : sum, width);
            }
        }
}

CL_INLINE void run_pass(const pass p, int radix, int width) {
    if (radix == 4) pass_of(p, 4, width);
    else if (radix == 2) pass_of(p, 2, width);
    else pass_of(p, radix, width);
}

static void transform(cl_complexes roots, int64_t length, int64_t lanes, cl_complexes *x, cl_complexes *spare) {
    for (int64_t count = length, done = 1; count > 1;) {
        int radix = count % 4 ? 2 : 4;
        while (count % radix) radix++;
        const pass p = {roots, *x, *spare, count /= radix, done, done * lanes};
        if (p.run % CL_FOURIER_LANES) run_pass(p, radix, 1);
        else run_pass(p, radix, CL_FOURIER_LANES);
        *x = p.y, *spare = p.x, done *= radix;
    }
}

CL_INLINE void untangle_by(cl_complexes roots, int64_t half, int64_t lanes, cl_complexes x, cl_complexes y, int width) {
    for (int64_t k = 0; k < half; k++)
        for (int64_t at = 0; at < lanes; at += width) {
            bundle z = load(x, k * lanes + at, width), mirrored = load(x, (k ? half - k : 0) * lanes + at, width);
            EACH_LANE z.real[i] *= 0.5, z.imaginary[i] *= 0.5, mirrored.real[i] *= 0.5, mirrored.imaginary[i] *= -0.5;
            bundle even = add(z, mirrored, 1, width), odd = turned(add(z, mirrored, -1, width), roots, k, width);
            store(y, k * lanes + at, add_across(even, odd, -1, width), width);
            if (!k) store(y, half * lanes + at, add_across(even, odd, 1, width), width);
        }
}

static void untangle(cl_complexes roots, int64_t half, int64_t lanes, cl_complexes x, cl_complexes y) {
    if (lanes == CL_FOURIER_LANES) untangle_by(roots, half, lanes, x, y, CL_FOURIER_LANES);
    else untangle_by(roots, half, lanes, x, y, 1);
}

const cl_fourier CL_ISA_NAME(cl_fourier) = {transform, untangle};
