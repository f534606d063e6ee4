"""Hand-written loops compiled by Numba, with every small dimension known at compile time."""

import math
import os

os.environ.setdefault("MKL_NUM_THREADS", "1")  # threads slow down products this small

import numba
import numpy as np
from numba import prange

import common as c
from common import LOG_2PI, SV_MU, SV_RHO, SV_SIGMA, SV_SIGMA0
from numba_kalman import kalman_batch, kalman_em, kalman_large, kalman_small, kalman_step
from numba_kernels import cholesky_kernel, dot, jit, kernel, parallel

# Unscented filtering.


def unscented_filter(n, m, transition, observation):
    spread, wm, wc = c.ukf_weights(n)
    count = 2 * n + 1
    cholesky_n, cholesky_m = cholesky_kernel(n), cholesky_kernel(m)

    @kernel
    def draw(x, P, low, points):
        cholesky_n(P, low)
        for i in range(n):
            points[0, i] = x[i]
            for j in range(n):
                points[1 + j, i] = x[i] + spread * low[i, j]
                points[1 + n + j, i] = x[i] - spread * low[i, j]

    @kernel
    def moments(d, points, noise, mean, cov):
        """Also centres the points."""
        for i in range(d):
            v = 0.0
            for p in range(count):
                v += wm[p] * points[p, i]
            mean[i] = v
            for p in range(count):
                points[p, i] -= v
            for j in range(i + 1):
                v = noise[i, j]
                for p in range(count):
                    v += wc[p] * points[p, i] * points[p, j]
                cov[i, j] = cov[j, i] = v

    @jit
    def run(Q, R, m0, P0, y):
        means, covs = np.empty((len(y), n)), np.empty((len(y), n, n))
        x, P, low, W = m0.copy(), P0.copy(), np.zeros((n, n)), np.empty((m, n))
        e, S, root = np.empty(m), np.empty((m, m)), np.zeros((m, m))
        X, F, Y = np.empty((count, n)), np.empty((count, n)), np.empty((count, m))
        loglik = 0.0
        for t in range(len(y)):
            draw(x, P, low, X)
            for p in range(count):
                transition(X[p], F[p])
            moments(n, F, Q, x, P)
            draw(x, P, low, X)
            for p in range(count):
                observation(X[p], Y[p])
            moments(m, Y, R, e, S)
            cholesky_m(S, root)
            det = 1.0
            for r in range(m):
                v, inverse = y[t, r] - e[r], 1 / root[r, r]
                for k in range(r):
                    v -= root[r, k] * e[k]
                e[r] = v * inverse
                for i in range(n):
                    v = 0.0
                    for p in range(count):
                        v += wc[p] * Y[p, r] * (X[p, i] - x[i])
                    for k in range(r):
                        v -= root[r, k] * W[k, i]
                    W[r, i] = v * inverse
                det *= root[r, r]
                loglik -= 0.5 * (e[r] ** 2 + LOG_2PI)
            loglik -= math.log(det)
            for i in range(n):
                for r in range(m):
                    x[i] += W[r, i] * e[r]
                    for j in range(n):
                        P[i, j] -= W[r, i] * W[r, j]
                means[t, i] = x[i]
                for j in range(n):
                    covs[t, i, j] = P[i, j]
        return means, covs, loglik

    return run


def ukf(name):
    lorenz = kernel(c.lorenz)

    @kernel
    def transition(x, out):
        out[0], out[1], out[2] = lorenz(x[0], x[1], x[2])

    @kernel
    def observation(x, out):
        out[0], out[1] = x[0], x[1]

    run, inputs = unscented_filter(3, 2, transition, observation), c.ukf_inputs()
    return c.Job(lambda: run(*inputs), lambda r: c.smoother_digest(r[:2]))


# Particle filtering. Particles are x[coordinate, particle], split into one block per generator.

EXP_SERIES = tuple(1 / math.factorial(i) for i in range(13, -1, -1))


@numba.njit(forceinline=True, fastmath={"contract", "nnan", "ninf", "nsz"})
def exp(x):
    """exp to about 1 ulp in a form that LLVM vectorises; math.exp is a scalar library call."""
    x = min(max(x, -700.0), 700.0)
    shifted = x * 1.4426950408889634 + 6755399441055744.0
    k = shifted - 6755399441055744.0
    r = x - k * 0.6931471803691238 - k * 1.9082149292705877e-10
    v = 0.0
    for coefficient in EXP_SERIES:
        v = v * r + coefficient
    return v * np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)


@kernel
def largest(a):
    top = -1e300
    for i in range(len(a)):
        top = max(top, a[i])
    return top


@kernel
def exponentiate(logw, top, w):
    total = 0.0
    for i in range(len(w)):
        w[i] = exp(logw[i] - top)
        total += w[i]
    return total


@jit
def resample(x, w, total, u, ancestors, out):
    """Systematic resampling without branches: mark where each family ends, then count."""
    count = len(w)
    ancestors[:] = 0
    position, scale = u, count / total
    for i in range(count - 1):
        position += w[i] * scale
        ancestors[min(int(position), count)] = i + 1
    a = 0
    for i in range(count):
        a = max(a, ancestors[i])
        for d in range(len(x)):
            out[d, i] = x[d, a]


def bootstrap_filter(n, advance, threaded):
    """advance(rng, model, t, x, lo, hi, logw) moves a block and adds its log likelihoods."""

    @jit
    def block(rng, model, t, x, lo, hi, logw, w, offset, sums):
        logw, w = logw[lo:hi], w[lo:hi]
        for i in range(len(logw)):
            logw[i] -= offset
        advance(rng, model, t, x, lo, hi, logw)
        sums[0] = largest(logw)
        sums[1] = exponentiate(logw, sums[0], w)
        sums[2] = dot(w, w)
        for d in range(n):
            sums[3 + d] = dot(w, x[d, lo:hi])

    @(parallel if threaded else jit)
    def blocks(rngs, model, t, x, edges, logw, w, offset, sums):
        for b in prange(len(sums)):
            block(rngs[np.int64(b)], model, t, x, edges[b], edges[b + 1], logw, w, offset, sums[b])

    @jit
    def run(rngs, model, count, steps):
        x, spare = np.zeros((n, count)), np.empty((n, count))
        logw, w, ancestors = np.zeros(count), np.empty(count), np.empty(count + 1, np.int32)
        edges = np.arange(len(rngs) + 1) * count // len(rngs)
        sums, means = np.empty((len(rngs), 3 + n)), np.zeros((steps, n))
        loglik, offset = 0.0, math.log(count)
        for t in range(steps):
            blocks(rngs, model, t, x, edges, logw, w, offset, sums)
            top, total, squares = largest(sums[:, 0]), 0.0, 0.0
            for b in range(len(rngs)):
                sums[b, 0] = math.exp(sums[b, 0] - top)
                total += sums[b, 0] * sums[b, 1]
                squares += sums[b, 0] ** 2 * sums[b, 2]
            for d in range(n):
                means[t, d] = dot(sums[:, 0], sums[:, 3 + d]) / total
            offset = top + math.log(total)
            loglik += offset
            if total * total < 0.5 * count * squares:
                for b in range(len(rngs)):
                    part, scale = w[edges[b] : edges[b + 1]], sums[b, 0]
                    for i in range(len(part)):
                        part[i] *= scale
                resample(x, w, total, rngs[0].random(), ancestors, spare)
                x, spare = spare, x
                logw[:] = 0.0
                offset = math.log(count)
        return loglik, means

    threads = numba.get_num_threads() if threaded else 1
    rngs = numba.typed.List([np.random.Generator(np.random.SFC64(i)) for i in range(threads)])
    return lambda model, count, steps: run(rngs, model, count, steps)


@jit
def advance_volatility(rng, y, t, x, lo, hi, logw):
    x, square = x[0, lo:hi], y[t] ** 2
    rho, sigma = (SV_RHO, SV_SIGMA) if t else (0.0, SV_SIGMA0)
    for i in range(len(x)):
        x[i] = SV_MU + rho * (x[i] - SV_MU) + sigma * rng.standard_normal()
    for i in range(len(x)):
        logw[i] -= 0.5 * (LOG_2PI + x[i] + square * exp(-x[i]))


@jit
def advance_poisson(rng, model, t, x, lo, hi, logw):
    A, root, C, d, y = model
    x0, x1, x2, x3 = x[0, lo:hi], x[1, lo:hi], x[2, lo:hi], x[3, lo:hi]
    for i in range(hi - lo):
        old = x0[i], x1[i], x2[i], x3[i]
        e = rng.standard_normal(), rng.standard_normal(), rng.standard_normal(), rng.standard_normal()
        for r in range(4):
            v = 0.0
            for k in range(4):
                v += A[r, k] * old[k] + root[r, k] * e[k]
            x[r, lo + i] = v if t else e[r]
    for j in range(len(d)):
        c0, c1, c2, c3, bias, count = C[j, 0], C[j, 1], C[j, 2], C[j, 3], d[j], y[t, j]
        constant = math.lgamma(count + 1)
        for i in range(hi - lo):
            log_rate = bias + c0 * x0[i] + c1 * x1[i] + c2 * x2[i] + c3 * x3[i]
            logw[i] += count * log_rate - exp(log_rate) - constant


def pf_volatility(name):
    count, steps = c.SV_SHAPES[name]
    run, y = bootstrap_filter(1, advance_volatility, name == "pf-large"), c.volatility_inputs(steps)
    return c.Job(lambda: run(y, count, steps), lambda r: r[0])


def pf_poisson(name):
    run, model = bootstrap_filter(4, advance_poisson, True), c.poisson_inputs()
    return c.Job(lambda: run(model, c.POISSON_PARTICLES, len(model[-1])), lambda r: r[0])


WORKLOADS = {
    "kalman-small": kalman_small,
    "kalman-large": kalman_large,
    "kalman-batch": kalman_batch,
    "kalman-em": kalman_em,
    "ukf": ukf,
    "pf-small": pf_volatility,
    "pf-large": pf_volatility,
    "pf-poisson": pf_poisson,
    "kalman-step": kalman_step,
}

if __name__ == "__main__":
    c.main("numba", WORKLOADS)
