"""statsmodels' Cython Kalman filter and smoother, called without the results wrappers."""

import os

os.environ.setdefault("MKL_NUM_THREADS", "1")  # threads slow down products this small

import numpy as np
from statsmodels.tsa.statespace import kalman_filter as kf
from statsmodels.tsa.statespace import kalman_smoother as ks

import common as c

METHOD = {
    "kalman-small": kf.FILTER_UNIVARIATE,
    "kalman-large": kf.FILTER_CONVENTIONAL,
    "kalman-batch": kf.FILTER_UNIVARIATE,
    "kalman-em": kf.FILTER_CONVENTIONAL,
}


def with_gaps(y, seen):
    return np.where(seen[..., None], y, np.nan)


def model(name, s, y, **options):
    mod = ks.KalmanSmoother(len(s.R), len(s.A), filter_method=METHOD[name], tolerance=0, **options)
    mod.bind(np.ascontiguousarray(y))
    mod["design"], mod["obs_cov"] = s.H, s.R
    mod["transition"], mod["selection"], mod["state_cov"] = s.A, np.eye(len(s.A)), s.Q
    mod.initialize_known(s.m0, s.P0)
    return mod


def small(name):
    s, y, seen = c.kalman_inputs(name)
    mod = model(
        name,
        s,
        with_gaps(y, seen)[0],
        conserve_memory=(
            kf.MEMORY_NO_FORECAST_COV
            | kf.MEMORY_NO_PREDICTED
            | kf.MEMORY_NO_GAIN
            | kf.MEMORY_NO_SMOOTHING
            | kf.MEMORY_NO_STD_FORECAST
        ),
    )

    def call():
        f = mod._filter()
        return np.sum(f.loglikelihood), f.filtered_state, f.filtered_state_cov

    return c.Job(call, lambda r: float(r[0]))


def large(name):
    s, y, seen = c.kalman_inputs(name)
    mod = model(
        name,
        s,
        with_gaps(y, seen)[0],
        conserve_memory=kf.MEMORY_NO_STD_FORECAST,
        smoother_output=ks.SMOOTHER_STATE | ks.SMOOTHER_STATE_COV,
    )

    def call():
        mod._filter()
        smoother = mod._smooth()
        return smoother.smoothed_state, smoother.smoothed_state_cov

    return c.Job(call, c.smoother_digest)


def batch(name):
    s, y, seen = c.kalman_inputs(name)
    mods = [model(name, s, one, conserve_memory=kf.MEMORY_CONSERVE) for one in with_gaps(y, seen)]
    return c.Job(lambda: sum(mod._filter().loglikelihood[0] for mod in mods))


def em(name):
    """The observations are first collapsed to the state's dimension, which loses nothing."""
    s, y, seen = c.kalman_inputs(name)
    n = len(s.A)

    def collapse():
        weighted = np.linalg.solve(s.R, s.H)
        root = np.linalg.cholesky(s.H.T @ weighted)
        projected = y @ np.linalg.solve(root, weighted.T).T
        return s._replace(H=root.T, R=np.eye(n)), with_gaps(projected, seen)

    reduced, data = collapse()
    mods = [
        model(
            name,
            reduced,
            one,
            conserve_memory=kf.MEMORY_NO_STD_FORECAST,
            smoother_output=(ks.SMOOTHER_STATE | ks.SMOOTHER_STATE_COV | ks.SMOOTHER_STATE_AUTOCOV),
        )
        for one in data
    ]
    means, covs = np.empty((*seen.shape, n)), np.empty((*seen.shape, n, n))

    def call():
        reduced, data = collapse()
        cross = np.zeros((n, n))
        for i, mod in enumerate(mods):
            mod.endog[:] = data[i].T
            mod["design"], mod["transition"], mod["state_cov"] = reduced.H, s.A, s.Q
            mod._filter()
            smoother = mod._smooth()
            means[i] = np.asarray(smoother.smoothed_state).T
            covs[i] = np.asarray(smoother.smoothed_state_cov).T
            cross += np.asarray(smoother.smoothed_state_autocov)[..., :-1].sum(-1)
        return c.m_step(y, seen, means, covs, cross)

    return c.Job(call, c.system_digest)


WORKLOADS = {"kalman-small": small, "kalman-large": large, "kalman-batch": batch, "kalman-em": em}

if __name__ == "__main__":
    c.main("statsmodels", WORKLOADS)
