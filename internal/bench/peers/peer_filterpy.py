"""FilterPy: NumPy calls from a Python loop."""

import numpy as np
from filterpy.kalman import KalmanFilter, MerweScaledSigmaPoints, UnscentedKalmanFilter

import common as c


def ukf(name):
    """FilterPy reuses the propagated sigma points, so its digest differs a little."""
    Q, R, m0, P0, y = c.ukf_inputs()
    points = MerweScaledSigmaPoints(
        3, c.UKF_ALPHA, c.UKF_BETA, c.UKF_KAPPA, sqrt_method=lambda a: np.linalg.cholesky(a).T
    )
    f = UnscentedKalmanFilter(3, 2, 0.01, lambda x: x[:2], lambda x, dt: c.lorenz(*x.tolist()), points)
    f.Q, f.R = Q, R

    def call():
        f.x, f.P = m0.copy(), P0.copy()
        return f.batch_filter(y)

    return c.Job(call, c.smoother_digest)


def step(name):
    s, y, _ = c.kalman_inputs(name)
    f = KalmanFilter(len(s.A), len(s.R))
    f.F, f.Q, f.H, f.R = s.A, s.Q, s.H, s.R
    rows = list(y[0])

    def call():
        f.x, f.P = s.m0.copy(), s.P0.copy()
        for row in rows:
            f.predict()
            f.update(row)
        return f.x, f.P

    return c.Job(call, c.smoother_digest, units=len(rows))


WORKLOADS = {"ukf": ukf, "kalman-step": step}

if __name__ == "__main__":
    c.main("filterpy", WORKLOADS)
