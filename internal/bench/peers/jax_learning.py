"""The learning workloads of peer_jax.py."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jax.nn import relu, sigmoid, soft_sign, softplus

import common as c
from common import LOG_2PI

# Layers. Each model returns its parameters, the shape of its noise and its loss.


def new_linear(rng, inputs, outputs):
    def uniform(*shape):
        return (rng.uniform(-1, 1, shape) / np.sqrt(inputs)).astype(np.float32)

    return uniform(inputs, outputs), uniform(outputs)


def new_mlp(rng, *widths):
    return [new_linear(rng, a, b) for a, b in itertools.pairwise(widths)]


def new_gru(rng, inputs, width):
    return new_linear(rng, inputs, 3 * width), new_linear(rng, width, 3 * width)


def linear(p, x):
    return (x.reshape(-1, x.shape[-1]) @ p[0] + p[1]).reshape(*x.shape[:-1], -1)


def mlp(p, x, activation=relu):
    for layer in p[:-1]:
        x = activation(linear(layer, x))
    return linear(p[-1], x)


def recurrence(step, layers, carry, xs, reverse=False):
    """A scan whose weight gradients are one product over all steps, not a sum of small ones.

    layers maps a name to (weight, offset), where the offset is a bias or a projection of the
    inputs. step(layer, carry, x) calls layer(name, a) once for each.
    """

    def run(weights, offsets, carry, xs):
        def body(carry, inputs):
            (offsets, x), activations = inputs, {}

            def layer(name, a):
                activations[name] = a
                return a @ weights[name] + offsets[name]

            carry, out = step(layer, carry, x)
            return carry, (out, activations)

        carry, (out, activations) = lax.scan(body, carry, (offsets, xs), reverse=reverse)
        return (carry, out), activations

    def forward(weights, offsets, carry, xs):
        out, pullback, activations = jax.vjp(lambda *a: run(weights, *a), offsets, carry, xs, has_aux=True)
        return out, (pullback, activations)

    def backward(saved, cotangent):
        pullback, activations = saved
        offsets, carry, xs = pullback(cotangent)
        weights = jax.tree.map(lambda a, d: jnp.einsum("tbi,tbo->io", a, d), activations, offsets)
        return weights, offsets, carry, xs

    f = jax.custom_vjp(lambda *args: run(*args)[0])
    f.defvjp(forward, backward)
    steps, rows = (len(jax.tree.leaves(a)[0]) for a in (xs, carry))
    offsets = {name: jnp.broadcast_to(b, (steps, rows, w.shape[1])) for name, (w, b) in layers.items()}
    return f({name: w for name, (w, _) in layers.items()}, offsets, carry, xs)


def gru(p, x, reverse=False):
    width = len(p[1][0])

    def step(layer, h, i):
        g = layer("hidden", h)
        r, z = jnp.split(sigmoid(i[:, : 2 * width] + g[:, : 2 * width]), 2, -1)
        n = jnp.tanh(i[:, 2 * width :] + r * g[:, 2 * width :])
        h = n + z * (h - n)
        return h, h

    return recurrence(step, dict(hidden=p[1]), jnp.zeros((x.shape[1], width)), linear(p[0], x), reverse)


def gaussian(out, axis=-1):
    mean, raw = jnp.split(out, 2, axis)
    return mean, softplus(raw) + c.MIN_SCALE


def sample(out, noise):
    mean, scale = gaussian(out)
    return mean + scale * noise


def kl(mean, scale, prior_mean=0.0, prior_scale=1.0):
    ratio, shift = scale / prior_scale, (mean - prior_mean) / prior_scale
    return (0.5 * (ratio**2 + shift**2 - 1) - jnp.log(ratio)).sum()


def gaussian_nll(x, mean, scale):
    return 0.5 * (((x - mean) / scale) ** 2 + LOG_2PI) + jnp.log(scale)


def bernoulli_nll(x, logits):
    return (softplus(logits) - x * logits).sum()


def vae(rng):
    def loss(p, noise, x):
        q = mlp(p["encoder"], x)
        return (bernoulli_nll(x, mlp(p["decoder"], sample(q, noise))) + kl(*gaussian(q))) / len(x)

    p = dict(encoder=new_mlp(rng, 784, 512, 512, 4), decoder=new_mlp(rng, 2, 512, 512, 784))
    return p, (50, 2), loss


def dvbf(rng):
    def loss(p, noise, x, u):
        def step(layer, z, inputs):
            u, noise = inputs
            zu = jnp.hstack([z, u])
            q = layer("q_out", relu(layer("q_in", zu)))
            mixed = layer("bases", jax.nn.softmax(layer("mix_out", relu(layer("mix_in", zu)))))
            z = z + (mixed.reshape(-1, 3, 7) * jnp.hstack([zu, sample(q, noise)])[:, None]).sum(-1)
            return z, (z, q)

        q1 = linear(p["q_first"], gru(p["gru"], x, reverse=True)[0])
        z1 = mlp(p["first"], sample(q1, noise[0]))
        layers = dict(
            q_in=(p["q_zu"], linear(p["q_x"], x[1:])),
            q_out=p["q_out"],
            mix_in=p["mixer"][0],
            mix_out=p["mixer"][1],
            bases=(p["bases"], 0.0),
        )
        z, q = recurrence(step, layers, z1, (u, noise[1:]))[1]
        mean = mlp(p["emission"], jnp.concatenate([z1[None], z]))
        nll = gaussian_nll(x, mean, softplus(p["scale"]) + c.MIN_SCALE).sum()
        return (nll + kl(*gaussian(q1)) + kl(*gaussian(q))) / x.shape[1]

    p = dict(
        gru=new_gru(rng, 256, 64),
        q_first=new_linear(rng, 64, 6),
        first=new_mlp(rng, 3, 128, 3),
        q_zu=new_linear(rng, 4, 128)[0],
        q_x=new_linear(rng, 256, 128),
        q_out=new_linear(rng, 128, 6),
        mixer=new_mlp(rng, 4, 16, 16),
        bases=new_linear(rng, 16, 21)[0],
        emission=new_mlp(rng, 3, 128, 256),
        scale=np.zeros((), np.float32),
    )
    return p, (15, 64, 3), loss


def dks(rng):
    def loss(p, noise, x):
        def step(layer, before, noise):
            q = layer("q", jnp.tanh(layer("combiner", before)))
            z = sample(q, noise)
            return z, (z, q)

        z0, g = jnp.zeros(noise.shape[1:]), gru(p["gru"], x, reverse=True)[1]
        layers = dict(combiner=p["combiner"], q=(0.5 * p["q"][0], linear(p["q"], 0.5 * g)))
        z, q = recurrence(step, layers, z0, noise)[1]
        before = jnp.concatenate([z0[None], z[:-1]])
        gate, proposal = sigmoid(mlp(p["gate"], before)), mlp(p["proposal"], before)
        prior = (
            (1 - gate) * linear(p["skip"], before) + gate * proposal,
            softplus(linear(p["scale"], relu(proposal))) + c.MIN_SCALE,
        )
        nll = gaussian_nll(x, *gaussian(mlp(p["emission"], z))).sum()
        return (nll + kl(*gaussian(q), *prior)) / x.shape[1]

    p = dict(
        gru=new_gru(rng, 8, 32),
        combiner=new_linear(rng, 8, 32),
        q=new_linear(rng, 32, 16),
        gate=new_mlp(rng, 8, 32, 8),
        proposal=new_mlp(rng, 8, 32, 8),
        skip=new_linear(rng, 8, 8),
        scale=new_linear(rng, 8, 8),
        emission=new_mlp(rng, 8, 32, 32, 16),
    )
    return p, (100, 32, 8), loss


def smooth(rng):
    def loss(p, noise, x):
        def step(layer, z, noise):
            prior = layer("p_out", soft_sign(layer("p_in", z)))
            mean = z + prior[:, :32]
            q = layer("q_out", soft_sign(layer("q_in", mean)))
            z = mean + sample(q, noise)
            return z, (z, q, prior)

        h = jnp.concatenate([gru(p["forward"], x)[1], gru(p["backward"], x, reverse=True)[1]], -1)
        layers = dict(
            p_in=p["transition"][0], p_out=p["transition"][1], q_in=(p["q_mean"], linear(p["q_h"], h)), q_out=p["q_out"]
        )
        z, q, prior = recurrence(step, layers, jnp.zeros(noise.shape[1:]), noise)[1]
        nll = bernoulli_nll(x, mlp(p["emission"], z, soft_sign))
        return (nll + kl(*gaussian(q), 0.0, gaussian(prior)[1])) / x.shape[1]

    p = dict(
        forward=new_gru(rng, 28, 64),
        backward=new_gru(rng, 28, 64),
        transition=new_mlp(rng, 32, 128, 64),
        q_mean=new_linear(rng, 32, 128)[0],
        q_h=new_linear(rng, 128, 128),
        q_out=new_linear(rng, 128, 64),
        emission=new_mlp(rng, 32, 128, 28),
    )
    return p, (28, 64, 32), loss


def fivo(rng):
    """Arrays are [feature, sequence, particle], because the features are too few to vectorise."""
    count = c.FIVO_PARTICLES

    def dense(weight, a):
        return (weight.T @ a.reshape(len(a), -1)).reshape(-1, *a.shape[1:])

    def head(layers, a, extra=0.0):
        (w1, b1), (w2, b2) = layers
        out = dense(w2, jnp.tanh(dense(w1, a) + b1[:, None, None] + extra)) + b2[:, None, None]
        return gaussian(out, axis=0)

    def loss(p, noise, x):
        def step(carry, inputs):
            (before, logw), (x, projected, noise, u) = carry, inputs
            mean, scale = head(p["proposal"], before, projected[..., None])
            z = mean + scale * noise
            logw += (
                gaussian_nll(noise, 0.0, 1.0)
                + jnp.log(scale)
                - gaussian_nll(z, *head(p["transition"], before))
                - gaussian_nll(x[..., None], *head(p["emission"], z))
            ).sum(0)
            increment = jax.nn.logsumexp(logw, 1, keepdims=True)
            logw -= increment
            w = jnp.exp(lax.stop_gradient(logw))
            resample = (w * w).sum(1, keepdims=True) > 2 / count
            positions = (jnp.arange(count) + u[:, None]) / count
            ancestors = (w.cumsum(1).T[:-1, :, None] < positions).sum(0)
            ancestors = jnp.where(resample, ancestors, jnp.arange(count))
            z = jnp.take_along_axis(z, ancestors[None], 2, mode="promise_in_bounds")
            return (z, jnp.where(resample, uniform, logw)), increment

        steps, batch = x.shape[:2]
        uniform = jnp.full((batch, count), -np.log(count), jnp.float32)
        normals, u = noise[:, 1:].reshape(steps, 4, batch, count), jax.scipy.special.ndtr(noise[:, 0])
        inputs = x.swapaxes(1, 2), (x @ p["proposal_x"]).swapaxes(1, 2), normals, u
        return -lax.scan(step, (jnp.zeros((4, batch, count)), uniform), inputs)[1].sum() / batch

    p = dict(
        transition=new_mlp(rng, 4, 32, 8),
        emission=new_mlp(rng, 4, 32, 8),
        proposal=new_mlp(rng, 4, 32, 8),
        proposal_x=new_linear(rng, 4, 32)[0],
    )
    return p, (50, 1 + 4 * count, 16), loss


def deepset(rng):
    def loss(p, noise, points, target):
        z = relu(mlp(p["embed"], points))
        for layer in p["equivariant"]:
            z = relu(z @ layer[0] + linear(layer, -z.max(1, keepdims=True)))
        return ((mlp(p["head"], jax.nn.logsumexp(z, 1)) - target) ** 2).mean()

    p = dict(embed=new_mlp(rng, 2, 64, 64), equivariant=new_mlp(rng, 64, 64, 64), head=new_mlp(rng, 64, 64, 3))
    return p, (0,), loss


MODELS = {f.__name__: f for f in (vae, dvbf, dks, smooth, fivo, deepset)}


def learning(name, compiler_options=None):
    jax.config.update("jax_enable_x64", False)
    params, noise_shape, loss = MODELS[name](np.random.default_rng(0))
    optimiser = optax.chain(optax.clip_by_global_norm(c.CLIP_NORM), optax.adam(c.LEARNING_RATE))
    optimiser = optax.flatten(optimiser)

    def step(state, batch):
        params, moments, key = state
        key, subkey = jax.random.split(key)
        value, grads = jax.value_and_grad(loss)(params, jax.random.normal(subkey, noise_shape), *batch)
        updates, moments = optimiser.update(grads, moments)
        return (optax.apply_updates(params, updates), moments, key), value

    step = jax.jit(step, donate_argnums=0, compiler_options=compiler_options)
    moments = jax.tree.map(lambda a: np.zeros(a.shape, a.dtype), jax.eval_shape(optimiser.init, params))
    state = jax.device_put((params, moments, jax.random.key(0)), may_alias=False)
    batches = itertools.cycle(jax.device_put(list(zip(*c.learning_inputs(name)))))

    def call():
        nonlocal state
        state, value = step(state, next(batches))
        return value.block_until_ready()

    return c.Job(call)
