"""The Kalman workloads of peer_numba.py. Observations are whitened, then taken one coordinate at a time."""

import math
from types import SimpleNamespace

import numba
import numpy as np
from numba import prange

import common as c
from common import LOG_2PI
from numba_kernels import cholesky_kernel, dot, jit, kernel, parallel


def kalman_kernels(n, m):
    @kernel
    def multiply(a, b, out):
        for i in range(n):
            for j in range(n):
                v = 0.0
                for k in range(n):
                    v += a[i, k] * b[k, j]
                out[i, j] = v

    @kernel
    def apply(a, x, out):
        for i in range(n):
            v = 0.0
            for j in range(n):
                v += a[i, j] * x[j]
            out[i] = v

    @kernel
    def store(x, P, x_out, P_out):
        for i in range(n):
            x_out[i] = x[i]
            for j in range(n):
                P_out[i, j] = P[i, j]

    @kernel
    def add_symmetric(Q, P):
        for i in range(n):
            for j in range(i + 1):
                P[i, j] = P[j, i] = P[i, j] + Q[i, j]

    @kernel
    def predict(A, Q, x, P, v, AP):
        apply(A, x, v)
        for i in range(n):
            x[i] = v[i]
        multiply(A, P, AP)
        multiply(AP, A.T, P)
        add_symmetric(Q, P)

    @kernel
    def update(H, y, x, P, v):
        """Returns -2 log likelihood, less constants."""
        squares, det = 0.0, 1.0
        for r in range(m):
            apply(P, H[r], v)
            s, e = 1.0, y[r]
            for i in range(n):
                s += H[r, i] * v[i]
                e -= H[r, i] * x[i]
            inverse = 1 / s
            for i in range(n):
                gain = v[i] * inverse
                x[i] += gain * e
                for j in range(n):
                    P[i, j] -= gain * v[j]
            squares += e * e * inverse
            det *= s
        return squares + math.log(det)

    @jit
    def filter_(A, Q, H, m0, P0, y, seen, means, covs):
        x, P, v, AP = m0.copy(), P0.copy(), np.empty(n), np.empty((n, n))
        deviance = 0.0
        for t in range(len(y)):
            if seen[t]:
                deviance += update(H, y[t], x, P, v)
            store(x, P, means[t], covs[t])
            predict(A, Q, x, P, v, AP)
        return -0.5 * deviance

    cholesky = cholesky_kernel(n)

    @kernel
    def substitute(triangle, b, i, lo, hi):
        """Solves for row i of b, whose rows from lo up to hi are solved."""
        for k in range(lo, hi):
            f = triangle[i, k]
            for j in range(n):
                b[i, j] -= f * b[k, j]
        f = 1 / triangle[i, i]
        for j in range(n):
            b[i, j] *= f

    @kernel
    def solve(a, b, low):
        """Overwrites b with inv(a) b."""
        cholesky(a, low)
        for i in range(n):
            substitute(low, b, i, 0, i)
        for i in range(n - 1, -1, -1):
            substitute(low.T, b, i, i + 1, n)

    @jit
    def smooth(A, Q, means, covs, cross):
        """Turns filtered moments into smoothed ones and adds the lag-one covariances to cross."""
        x, v = np.empty(n), np.empty(n)
        P, Gt, work = np.empty((n, n)), np.empty((n, n)), np.empty((n, n))
        for t in range(len(means) - 2, -1, -1):
            store(means[t], covs[t], x, P)
            predict(A, Q, x, P, v, Gt)
            solve(P, Gt, work)
            for i in range(n):
                x[i] = means[t + 1, i] - x[i]
                for j in range(n):
                    P[i, j] = covs[t + 1, i, j] - P[i, j]
            apply(Gt.T, x, v)
            multiply(P, Gt, work)
            multiply(Gt.T, work, P)
            for i in range(n):
                means[t, i] += v[i]
                for j in range(n):
                    covs[t, i, j] += P[i, j]
            multiply(covs[t + 1], Gt, work)
            for i in range(n):
                for j in range(n):
                    cross[i, j] += work[i, j]

    @parallel
    def e_step(A, Q, H, m0, P0, y, seen, means, covs, cross):
        for b in prange(len(y)):
            filter_(A, Q, H, m0, P0, y[b], seen[b], means[b], covs[b])
            smooth(A, Q, means[b], covs[b], cross[b])

    @jit
    def step(state, y):
        """Everything is in one array, because each argument adds to the cost of a call."""
        A, Q, P, AP = state[0], state[1], state[2], state[3]
        H, white, x, v, e = state[4], state[5], state[6, 0], state[6, 1], state[6, 2]
        predict(A, Q, x, P, v, AP)
        for i in range(m):
            e[i] = 0.0
            for j in range(m):
                e[i] += white[i, j] * y[j]
        return update(H, e, x, P, v)

    return SimpleNamespace(filter=filter_, e_step=e_step, step=step)


def whiten(s, y):
    """Returns H and y for unit noise, and the constant in the log likelihood of one step."""
    white = np.linalg.inv(np.linalg.cholesky(s.R))
    constant = np.log(white.diagonal()).sum() - 0.5 * len(white) * LOG_2PI
    return white @ s.H, (y.reshape(-1, len(white)) @ white.T).reshape(y.shape), constant


def kalman_small(name):
    s, (y,), (seen,) = c.kalman_inputs(name)
    m, n = s.H.shape
    k = kalman_kernels(n, m)
    means, covs = np.empty((len(y), n)), np.empty((len(y), n, n))

    def call():
        H, z, constant = whiten(s, y)
        return k.filter(s.A, s.Q, H, s.m0, s.P0, z, seen, means, covs) + constant * seen.sum()

    return c.Job(call)


def large_smoother(n, m):
    """At this size BLAS does the products. The gains do not depend on each other."""

    def inverse_root_kernel(d):
        cholesky = cholesky_kernel(d)

        @kernel
        def inverse_root(a, low, upper):
            """Makes upper @ upper.T the inverse of a."""
            cholesky(a, low)
            for i in range(d):
                row, inverse = low[i], 1 / low[i, i]
                for j in range(i):
                    upper[j, i] = -inverse * dot(row[j:i], upper[j, j:i])
                upper[i, i] = inverse

        return inverse_root

    inverse_root_m, inverse_root_n = inverse_root_kernel(m), inverse_root_kernel(n)

    @kernel
    def add(a, sign, b, out):
        for i in range(len(out)):
            for j in range(len(out)):
                out[i, j] = a[i, j] + sign * b[i, j]

    @jit
    def forward(A, Q, H, R, m0, P0, y, seen, means, covs, ahead, gains):
        x, P, At, Ht, work = m0, P0, A.T.copy(), H.T.copy(), np.empty((n, n))
        PH, W = np.empty((n, m)), np.empty((n, m))
        S, low, upper = np.empty((m, m)), np.empty((m, m)), np.zeros((m, m))
        for t in range(len(y)):
            if seen[t]:
                add(np.dot(H, np.dot(P, Ht, PH), S), 1.0, R, S)
                inverse_root_m(S, low, upper)
                np.dot(PH, upper, W)
                x = x + W @ ((y[t] - H @ x) @ upper)
                add(P, -1.0, np.dot(W, W.T, work), covs[t])
            else:
                add(P, 0.0, P, covs[t])
            means[t], x, P = x, A @ x, ahead[t]
            np.dot(A, np.dot(covs[t], At, gains[t]), work)
            for i in range(n):
                for j in range(i + 1):
                    P[i, j] = P[j, i] = work[i, j] + Q[i, j]

    @parallel
    def finish_gains(ahead, gains, blocks):
        for b in prange(blocks):
            work, upper = np.empty((n, n)), np.zeros((n, n))
            for t in range(b * len(gains) // blocks, (b + 1) * len(gains) // blocks):
                inverse_root_n(ahead[t], work, upper)
                np.dot(np.dot(gains[t], upper, work), upper.T, gains[t])

    @jit
    def backward(A, means, covs, ahead, gains):
        D, work = np.empty((n, n)), np.empty((n, n))
        for t in range(len(means) - 2, -1, -1):
            G = gains[t]
            means[t] += G @ (means[t + 1] - A @ means[t])
            add(covs[t + 1], -1.0, ahead[t], D)
            add(covs[t], 1.0, np.dot(np.dot(G, D, work), G.T, D), covs[t])

    return forward, finish_gains, backward


def kalman_large(name):
    s, (y,), (seen,) = c.kalman_inputs(name)
    m, n = s.H.shape
    forward, finish_gains, backward = large_smoother(n, m)
    means, (covs, ahead, gains) = np.empty((len(y), n)), np.empty((3, len(y), n, n))

    def call():
        forward(*s, y, seen, means, covs, ahead, gains)
        finish_gains(ahead, gains, numba.get_num_threads())
        backward(s.A, means, covs, ahead, gains)
        return means, covs

    return c.Job(call, c.smoother_digest)


def batch_likelihoods(n, m, lanes):
    """Sequences are the innermost axis, so that the loops vectorise across them."""

    @kernel
    def combine(coefficients, rows, out, start):
        for b in range(len(out)):
            v = start
            for k in range(n):
                v += coefficients[k] * rows[k, b]
            out[b] = v

    @jit
    def block(A, Q, H, m0, P0, y, seen, deviance):
        count = len(deviance)
        x, v = np.empty((n, count)), np.empty((n, count))
        P, PA = np.empty((n, n, count)), np.empty((n, n, count))
        e, s, gain, det = np.empty(count), np.empty(count), np.empty(count), np.ones(count)
        for i in range(n):
            x[i] = m0[i]
            for j in range(n):
                P[i, j] = P0[i, j]
        for t in range(len(y)):
            for r in range(m):
                for i in range(n):
                    combine(H[r], P[i], v[i], 0.0)
                combine(H[r], v, s, 1.0)
                combine(H[r], x, e, 0.0)
                for b in range(count):
                    e[b], gain[b] = y[t, r, b] - e[b], seen[t, b] / s[b]
                for b in range(count):
                    deviance[b] += e[b] * e[b] * gain[b]
                    det[b] *= 1 + seen[t, b] * (s[b] - 1)
                for i in range(n):
                    for b in range(count):
                        s[b] = v[i, b] * gain[b]
                        x[i, b] += s[b] * e[b]
                    for j in range(n):
                        for b in range(count):
                            P[i, j, b] -= s[b] * v[j, b]
            if t % 8 == 7 or t == len(y) - 1:
                for b in range(count):
                    deviance[b] += math.log(det[b])
                    det[b] = 1.0
            for i in range(n):
                combine(A[i], x, v[i], 0.0)
                for j in range(n):
                    combine(A[i], P[j], PA[i, j], 0.0)
            x, v = v, x
            for i in range(n):
                for j in range(n):
                    combine(A[min(i, j)], PA[max(i, j)], P[i, j], Q[i, j])

    @parallel
    def run(A, Q, H, m0, P0, y, seen):
        deviance = np.zeros(len(y))
        for i in prange((len(y) + lanes - 1) // lanes):
            lo, hi = i * lanes, (i + 1) * lanes
            block(A, Q, H, m0, P0, y[lo:hi].transpose(1, 2, 0).copy(), seen[lo:hi].T.copy(), deviance[lo:hi])
        return -0.5 * deviance

    return run


def kalman_batch(name):
    s, y, seen = c.kalman_inputs(name)
    run = batch_likelihoods(*s.H.T.shape, lanes=64)

    def call():
        H, z, constant = whiten(s, y)
        return run(s.A, s.Q, H, s.m0, s.P0, z, seen) + constant * seen.sum(1)

    return c.Job(call, lambda r: float(r.sum()))


def kalman_em(name):
    """The observations are first collapsed to the state's dimension, which loses nothing."""
    s, y, seen = c.kalman_inputs(name)
    n = len(s.A)
    k = kalman_kernels(n, n)
    means, covs = np.empty((*seen.shape, n)), np.empty((*seen.shape, n, n))

    def call():
        weighted = np.linalg.solve(s.R, s.H)
        root = np.linalg.cholesky(s.H.T @ weighted)
        z, cross = y @ np.linalg.solve(root, weighted.T).T, np.zeros((len(y), n, n))
        k.e_step(s.A, s.Q, root.T.copy(), s.m0, s.P0, z, seen, means, covs, cross)
        return c.m_step(y, seen, means, covs, cross.sum(0))

    return c.Job(call, c.system_digest)


def kalman_step(name):
    s, (y,), _ = c.kalman_inputs(name)
    m, n = s.H.shape
    step, rows = kalman_kernels(n, m).step, list(y)
    white = np.linalg.inv(np.linalg.cholesky(s.R))
    start = np.zeros((7, n, n))
    start[0], start[1], start[2], start[6, 0] = s.A, s.Q, s.P0, s.m0
    start[4, :m], start[5, :m, :m] = white @ s.H, white

    def call():
        state = start.copy()
        for row in rows:
            step(state, row)
        return state[6, 0], state[2]

    return c.Job(call, c.smoother_digest, units=len(rows))
