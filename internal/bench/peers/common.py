"""Inputs, timing and the command line that all peers share. See ../WORKLOADS.md."""

import ctypes
import json
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

LOG_2PI = math.log(2 * math.pi)
TIMING_SECONDS = 2.0
MIN_REPEATS = 3


def keep_freed_memory():
    """Stops glibc from unmapping large temporaries, which every call would fault in again."""
    libc = ctypes.CDLL(None)
    if hasattr(libc, "mallopt"):
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        for option, value in (trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1):
            libc.mallopt(option, value)


def compile_xla_loops_whole():
    """Has XLA turn a scan into one kernel where it can. Call this before JAX computes anything."""
    os.environ.setdefault("XLA_FLAGS", "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000")


keep_freed_memory()


# Linear Gaussian systems. The initial state is the prior of the first observed state.


class System(NamedTuple):
    A: np.ndarray
    Q: np.ndarray
    H: np.ndarray
    R: np.ndarray
    m0: np.ndarray
    P0: np.ndarray


KALMAN_SHAPES = {  # state, observation, sequences, steps, fraction of gaps
    "kalman-small": (4, 2, 1, 100_000, 0.1),
    "kalman-large": (32, 16, 1, 2_000, 0.1),
    "kalman-batch": (4, 2, 1_000, 200, 0.1),
    "kalman-em": (8, 20, 50, 200, 0.1),
    "kalman-step": (4, 2, 1, 1_000, 0.0),
}


def _stable(rng, n):
    a = rng.standard_normal((n, n))
    return a * 0.95 / np.abs(np.linalg.eigvals(a)).max()


def _covariance(rng, n):
    a = rng.standard_normal((n, n))
    return a @ a.T / n + 0.1 * np.eye(n)


def _simulate(rng, A, Q, sequences, steps):
    x = rng.standard_normal((steps, sequences, len(A)))
    x[1:] = x[1:] @ np.linalg.cholesky(Q).T
    for t in range(1, steps):
        x[t] += x[t - 1] @ A.T
    return x.swapaxes(0, 1)


def kalman_inputs(name):
    """Returns the system, y[sequence, step, :] (zero in a gap) and seen[sequence, step]."""
    n, m, sequences, steps, gaps = KALMAN_SHAPES[name]
    rng = np.random.default_rng(0)
    s = System(
        _stable(rng, n), _covariance(rng, n), rng.standard_normal((m, n)), _covariance(rng, m), np.zeros(n), np.eye(n)
    )
    y = _simulate(rng, s.A, s.Q, sequences, steps) @ s.H.T
    y += rng.standard_normal(y.shape) @ np.linalg.cholesky(s.R).T
    seen = rng.random((sequences, steps)) >= gaps
    return s, np.ascontiguousarray(y * seen[..., None]), seen


def m_step(y, seen, means, covs, cross, xp=np):
    """The EM update from smoothed moments; cross is the sum of Cov(x[t+1], x[t])."""
    sequences, steps, n = means.shape

    def outer(a, b):
        return a.reshape(-1, a.shape[-1]).T @ b.reshape(-1, b.shape[-1])

    def second_moment(t):
        return covs[:, t].sum(0) + outer(means[:, t], means[:, t])

    weights = xp.stack([xp.ones(seen.size), seen.reshape(-1)])
    cov_all, cov_seen = (weights @ covs.reshape(-1, n * n)).reshape(2, n, n)
    total, first = cov_all + outer(means, means), second_moment(0)
    lagged = cross + outer(means[:, 1:], means[:, :-1])
    A = xp.linalg.solve(total - second_moment(-1), lagged.T).T
    Q = (total - first - A @ lagged.T) / (sequences * (steps - 1))
    yx = outer(y, means)
    H = xp.linalg.solve(cov_seen + outer(means * seen[..., None], means), yx.T).T
    R = (outer(y, y) - H @ yx.T) / seen.sum()
    m0 = means[:, 0].mean(0)
    return System(A, Q, H, R, m0, first / sequences - xp.outer(m0, m0))


def system_digest(s):
    return sum(float(np.abs(a).sum()) for a in s)


def smoother_digest(result):
    means, covs = result
    return float(np.abs(means).sum() + np.abs(covs).sum())


# Nonlinear systems.

UKF_ALPHA, UKF_BETA, UKF_KAPPA = 1.0, 2.0, 0.0
SV_MU, SV_RHO, SV_SIGMA = -1.0, 0.95, 0.3
SV_SIGMA0 = SV_SIGMA / math.sqrt(1 - SV_RHO**2)
SV_SHAPES = {"pf-small": (1_000, 1_000), "pf-large": (100_000, 100)}  # particles, steps
POISSON_PARTICLES = 5_000


def lorenz(x, y, z):
    return x + 0.01 * 10 * (y - x), y + 0.01 * (x * (28 - z) - y), z + 0.01 * (x * y - 8 / 3 * z)


def ukf_inputs():
    """Returns Q, R, m0, P0 and y. Each step predicts, redraws the sigma points and updates."""
    rng = np.random.default_rng(0)
    x, y = np.ones(3), np.empty((10_000, 2))
    for t in range(len(y)):
        x = np.array(lorenz(*x)) + 0.1 * rng.standard_normal(3)
        y[t] = x[:2] + rng.standard_normal(2)
    return 0.01 * np.eye(3), np.eye(2), np.ones(3), np.eye(3), y


def ukf_weights(n):
    """Returns the spread of the 2n + 1 sigma points and their mean and covariance weights."""
    c = UKF_ALPHA**2 * (n + UKF_KAPPA)
    wm = np.full(2 * n + 1, 0.5 / c)
    wm[0] = 1 - n / c
    wc = wm.copy()
    wc[0] += 1 - UKF_ALPHA**2 + UKF_BETA
    return math.sqrt(c), wm, wc


def volatility_inputs(steps):
    rng = np.random.default_rng(0)
    x = np.empty(steps)
    x[0] = SV_MU + SV_SIGMA0 * rng.standard_normal()
    for t in range(1, steps):
        x[t] = SV_MU + SV_RHO * (x[t - 1] - SV_MU) + SV_SIGMA * rng.standard_normal()
    return np.exp(x / 2) * rng.standard_normal(steps)


def poisson_inputs():
    """Returns A, chol(Q), C, d and y, where y ~ Poisson(exp(Cx + d)) and x[0] ~ N(0, I)."""
    rng = np.random.default_rng(0)
    A, Q = _stable(rng, 4), 0.05 * _covariance(rng, 4)
    C, d = 0.2 * rng.standard_normal((50, 4)), 0.1 * rng.standard_normal(50)
    y = rng.poisson(np.exp(_simulate(rng, A, Q, 1, 100)[0] @ C.T + d))
    return A, np.linalg.cholesky(Q), C, d, y.astype(float)


# Learning. A step takes the next of BATCHES batches; sequences are [step, sequence, :].

BATCHES = 16
LEARNING_RATE = 1e-3
CLIP_NORM = 10.0
MIN_SCALE = 1e-4
FIVO_PARTICLES = 16


def learning_inputs(name):
    """Returns a tuple of float32 arrays whose first axis counts the batches."""
    rng = np.random.default_rng(0)

    def normal(*shape):
        return rng.standard_normal((BATCHES, *shape), dtype=np.float32)

    def binary(*shape):
        return (rng.random((BATCHES, *shape)) < rng.random(shape[-1])).astype(np.float32)

    def walk(*shape):
        return 0.2 * normal(*shape).cumsum(1)

    def sets():
        points = normal(64, 100, 2) + normal(64, 1, 2)
        return points, np.concatenate([points.mean(2), points.std((2, 3))[..., None]], -1)

    return {
        "vae": lambda: (binary(50, 784),),
        "dvbf": lambda: (walk(15, 64, 256), normal(14, 64, 1)),
        "dks": lambda: (walk(100, 32, 8),),
        "smooth": lambda: (binary(28, 64, 28),),
        "fivo": lambda: (walk(50, 16, 4),),
        "deepset": sets,
    }[name]()


# Timing.


class Job(NamedTuple):
    """A workload that is ready to run."""

    call: Callable  # does the work once and returns when it is finished
    digest: Callable = float  # turns a result into one number for --check
    units: int = 1  # the figure is the time of a call divided by this
    self_timed: bool = False  # call returns (figure, result)


def measure(job):
    """Returns the median figure after one warm-up call, and the first and last digests."""

    def once():
        if job.self_timed:
            return job.call()
        start = time.perf_counter()
        result = job.call()
        return (time.perf_counter() - start) / job.units, result

    first = job.digest(once()[1])
    figures, end = [], time.perf_counter() + TIMING_SECONDS
    while len(figures) < MIN_REPEATS or time.perf_counter() < end:
        figure, result = once()
        figures.append(figure)
    return statistics.median(figures), first, job.digest(result)


def first_step_job(script):
    """Times `script --one-step` from its start until it prints its first loss."""

    def call():
        start = time.perf_counter()
        with subprocess.Popen([sys.executable, script, "--one-step"], stdout=subprocess.PIPE) as child:
            loss = child.stdout.readline()
            seconds = time.perf_counter() - start
        return seconds, float(loss)

    return Job(call, self_timed=True)


def main(peer, workloads):
    """Usage: peer_NAME.py [--check] [WORKLOAD...]; workloads maps a name to a maker of its Job.

    --check adds the digests of the first and last call: a log likelihood or a checksum that
    peers should agree on, or a loss that should fall.
    """
    names = [a for a in sys.argv[1:] if a != "--check"] or list(workloads)
    for name in names:
        if name not in workloads:
            sys.exit(f"{peer} has no workload {name}; it has: {' '.join(workloads)}")
    for name in names:
        seconds, first, last = measure(workloads[name](name))
        line = {"workload": name, "peer": peer, "seconds": seconds}
        if "--check" in sys.argv:
            line.update(first=first, last=last)
        print(json.dumps(line), flush=True)
