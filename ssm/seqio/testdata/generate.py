"""Writes the NumPy files that the tests read. Run it in this folder."""

import numpy as np

# Every real type, in both byte orders and both memory orders. Element (i, j, k) is 12i + 4j + k.
counting = np.arange(24).reshape(2, 3, 4)
np.savez_compressed(
    "types.npz",
    **{
        f"{kind} {endian} {order}": np.asarray(counting, dtype=mark + kind, order=order)
        for kind in ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
        for endian, mark in [("little", "<"), ("big", ">")]
        for order in "CF"
    },
)
np.savez_compressed(
    "edges.npz",
    i1=np.array([-128, 127], "i1"),
    i2=np.array([-32768, 32767], ">i2"),
    i4=np.array([-(2**31), 2**31 - 1], ">i4"),
    i8=np.array([-(2**63), 2**63 - 1], "<i8"),
    u8=np.array([0, 2**64 - 1], ">u8"),
    f2=np.array([-65504, 2.0**-24, 0.333251953125, np.inf, np.nan], ">f2"),
    bool=np.array([True, False]),
    scalar=np.float32(2.5),
    empty=np.zeros((0, 3)),
    text=np.array(["né", "\U0001f30a", ""], ">U2"),
    bytes=np.array([b"ab", b"c"]),
    years=np.array(["1871", "NaT"], "M8[Y]"),
    months=np.array(["1950-11"], "M8[M]"),
    minutes=np.array(["2024-03-10T12:30"], "M8[m]"),
    nanoseconds=np.array(["1969-12-31T23:59:59.25"], "M8[ns]"),
)

# The river of the tests' clean table, with its rows out of order.
np.savez(
    "river.npz",
    date=np.array(["2024-02-02", "2024-01-30", "2024-01-31"], "M8[D]"),
    flow=np.array([7, 1234.5, np.nan]),
    heat=np.array([3, -2, 0.25], "f4"),
    gauge="north",
)
np.savez_compressed(
    "trials.npz",
    x=np.arange(8.0).reshape(2, 2, 2),
    u=np.array([[1, 0], [0, 1]], bool),
    t=np.array([0.5, 1.0]),
    lengths=np.array([2, 2, 0]),
    notes=np.array([{}], object),
)
for version in 1, 2, 3:
    with open(f"version{version}.npy", "wb") as f:
        np.lib.format.write_array(
            f, np.asfortranarray([[1.5, 2], [np.nan, 4], [5, 6]]), (version, 0)
        )
np.save("complex.npy", np.zeros(1, complex))
np.save("records.npy", np.zeros(1, [("a", "f8")]))
np.save("longdouble.npy", np.zeros(1, np.longdouble))
