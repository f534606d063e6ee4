"""The compiler's settings and the small kernels that the workloads of peer_numba.py share."""

import math

import numba

OPTIONS = dict(fastmath=True, error_model="numpy")
jit = numba.njit(**OPTIONS)
parallel = numba.njit(parallel=True, **OPTIONS)
kernel = numba.njit(_nrt=False, forceinline=True, **OPTIONS)  # no allocation, no reference counts


@kernel
def dot(a, b):
    v = 0.0
    for i in range(len(a)):
        v += a[i] * b[i]
    return v


def cholesky_kernel(n):
    @kernel
    def cholesky(a, low):
        for j in range(n):
            for i in range(j, n):
                v = a[i, j]
                for k in range(j):
                    v -= low[i, k] * low[j, k]
                low[i, j] = math.sqrt(v) if i == j else v / low[j, j]

    return cholesky
