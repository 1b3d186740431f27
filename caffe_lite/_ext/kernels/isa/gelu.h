/* Gelu by tables, for the instruction sets that can look them up. */
#ifndef CL_GELU_H
#define CL_GELU_H

#include "simd/activations.h"

#ifdef V_LOOKS_UP

#define GELU_REACH 6.71875f

/* From -GELU_REACH up. The normal distribution's tail beyond |x| is a polynomial in each of 16 pieces, which narrow as
 * it falls: a least-squares fit whose relative error is below 1e-7. */
CL_INLINE vf v_near_gelu(vf x) {
    static const float centers[16] = {
        0.0f, 1.0625f, 1.828125f, 2.421875f, 2.9375f, 3.390625f, 3.796875f, 4.1875f, 4.546875f, 4.875f, 5.1875f, 5.5f,
        5.78125f, 6.0625f, 6.328125f, 6.59375f};
    static const float fits[8][16] = {
        {7.721734e-4f, -8.119538e-4f, -3.4469314e-5f, 2.579487e-4f, 1.1296155e-4f, -7.39733e-6f, -2.9234416e-5f,
         -1.8947909e-5f, -8.412854e-6f, -3.1711434e-6f, -1.0774935e-6f, -3.2454142e-7f, -8.9932826e-8f, -2.4672246e-8f,
         -6.3138605e-9f, -1.5614792e-9f},
        {5.684178e-4f, 1.6518303e-3f, -1.3573731e-3f, -6.5974396e-4f, 6.195579e-5f, 1.9084995e-4f, 1.2255256e-4f,
         5.3438405e-5f, 1.9389103e-5f, 6.4464575e-6f, 1.9611568e-6f, 5.2387514e-7f, 1.4288109e-7f, 3.5579614e-8f,
         8.73751e-9f, 1.9813617e-9f},
        {-1.0317622e-2f, 4.7295797e-3f, 3.6693076e-3f, -3.8947622e-4f, -1.1425399e-3f, -7.0179976e-4f, -3.061397e-4f,
         -1.0626711e-4f, -3.3022032e-5f, -9.771118e-6f, -2.6983619e-6f, -6.612296e-7f, -1.6912196e-7f, -3.9396188e-8f,
         -9.1648715e-9f, -1.9671667e-9f},
        {1.09529465e-4f, -1.8792221e-2f, 1.9543457e-3f, 6.1426195e-3f, 3.6762091e-3f, 1.5269928e-3f, 5.3358154e-4f,
         1.5752394e-4f, 4.32924e-5f, 1.1623788e-5f, 2.9561102e-6f, 6.724418e-7f, 1.6151196e-7f, 3.5529773e-8f,
         7.851299e-9f, 1.6066555e-9f},
        {6.6471994e-2f, -4.8747323e-3f, -2.9284056e-2f, -1.7227156e-2f, -6.7838607e-3f, -2.2253476e-3f, -6.6060026e-4f,
         -1.7118106e-4f, -4.239683e-5f, -1.0456719e-5f, -2.4703563e-6f, -5.250235e-7f, -1.1910297e-7f, -2.48352e-8f,
         -5.231443e-9f, -1.0230236e-9f},
        {1.4621389e-6f, 1.2052318e-1f, 6.857576e-2f, 2.5725245e-2f, 7.83636e-3f, 2.1565598e-3f, 5.60861e-4f,
         1.3005415e-4f, 2.9395127e-5f, 6.7176125e-6f, 1.4837905e-6f, 2.961689e-7f, 6.371209e-8f, 1.2633487e-8f,
         2.5436562e-9f, 4.764156e-10f},
        {-3.9894232e-1f, -2.2686692e-1f, -7.502312e-2f, -2.1244062e-2f, -5.335399e-3f, -1.2720729e-3f, -2.95433e-4f,
         -6.2115396e-5f, -1.2929816e-5f, -2.755943e-6f, -5.720631e-7f, -1.0769761e-7f, -2.2040942e-8f, -4.1677417e-9f,
         -8.0392e-10f, -1.4450487e-10f},
        {5e-1f, 1.4400437e-1f, 3.3765398e-2f, 7.7203303e-3f, 1.6543509e-3f, 3.4866724e-4f, 7.3265815e-5f, 1.4102201e-5f,
         2.7224157e-6f, 5.440423e-7f, 1.0656796e-7f, 1.8989562e-8f, 3.7073804e-9f, 6.70109e-10f, 1.2407904e-10f,
         2.1442681e-11f},
    };
    vf size = v_min(v_set(GELU_REACH), v_abs(x));
    vf piece = v_fma(size, v_fma(size, v_set(0.25f), v_set(0.625f)), v_set(0x1p23f));
    vf rest = v_sub(size, v_look_up(centers, piece)), tail = v_look_up(fits[0], piece);
    CL_UNROLL for (int i = 1; i < 8; i++) tail = v_fma(tail, rest, v_look_up(fits[i], piece));
    return v_fnma(size, tail, v_max(v_zero(), x));
}

/* Below -GELU_REACH, by the tail's asymptotic series. */
CL_INLINE vf v_far_gelu(vf x) {
    static const float series[] = {-945, 105, -15, 3, -1, 1};
    vf square = v_mul(x, x), density = v_mul(v_exp(v_mul(square, v_set(-0.5f))), v_set(-0.39894228f));
    return v_mul(density, v_polynomial(v_div(v_set(1), square), series, 6));
}

/* Of up to four vectors. */
CL_INLINE void gelu_by_tables(vf *x, int count) {
    vf least = v_zero(), given[4];
    CL_UNROLL for (int i = 0; i < count; i++) least = v_min(given[i] = x[i], least), x[i] = v_near_gelu(x[i]);
    if (!v_bits(v_less(least, v_set(-GELU_REACH)))) return;
    CL_UNROLL for (int i = 0; i < count; i++)
        x[i] = v_select(v_less(given[i], v_set(-GELU_REACH)), v_far_gelu(given[i]), x[i]);
}

#endif
#endif
