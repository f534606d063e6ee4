"""PyTorch with nn.GRU and fused Adam, with time-invariant work hoisted out of the loops."""

import itertools
import math
import shutil
import sys

import torch
from torch import nn
from torch.nn import functional as F

import common as c


def mlp(*widths, activation=nn.ReLU):
    layers = [m for a, b in itertools.pairwise(widths) for m in (nn.Linear(a, b), activation())]
    return nn.Sequential(*layers[:-1])


def gaussian(out):
    mean, raw = out.chunk(2, -1)
    return mean, F.softplus(raw) + c.MIN_SCALE


def sample(out, noise):
    return torch.addcmul(*gaussian(out), noise)


def kl(mean, scale, prior_mean=0.0, prior_scale=1.0):
    ratio, shift = scale / prior_scale, (mean - prior_mean) / prior_scale
    return (0.5 * (ratio.square() + shift.square() - 1) - ratio.log()).sum()


def gaussian_nll(x, mean, scale):
    """Leaves out the constant."""
    return torch.add(scale.log(), ((x - mean) / scale).square(), alpha=0.5)


def bernoulli_nll(x, logits):
    return F.binary_cross_entropy_with_logits(logits, x, reduction="sum")


class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = mlp(784, 512, 512, 4), mlp(2, 512, 512, 784)

    def forward(self, x):
        q = self.encoder(x)
        logits = self.decoder(sample(q, torch.randn(len(x), 2)))
        return (bernoulli_nll(x, logits) + kl(*gaussian(q))) / len(x)


class DVBF(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.q_first, self.first = nn.GRU(256, 64), nn.Linear(64, 6), mlp(3, 128, 3)
        self.q_zu, self.q_x = nn.Linear(4, 128, bias=False), nn.Linear(256, 128)
        self.q_out, self.mixer = nn.Linear(128, 6), mlp(4, 16, 16)
        self.bases, self.emission = nn.Linear(16, 21, bias=False), mlp(3, 128, 256)
        self.scale = nn.Parameter(torch.zeros(()))

    def step(self, z, u, projected, noise):
        zu = torch.cat([z, u], 1)
        q = self.q_out(torch.addmm(projected, zu, self.q_zu.weight.T).relu())
        mixed = self.bases(self.mixer(zu).softmax(1)).view(-1, 3, 7)
        return z + (mixed * torch.cat([zu, sample(q, noise)], 1)[:, None]).sum(2), q

    def forward(self, x, u):
        noise = torch.randn(*x.shape[:2], 3)
        qs = [self.q_first(self.gru(x.flip(0))[1][0])]
        zs = [self.first(sample(qs[0], noise[0]))]
        for inputs in zip(u, self.q_x(x[1:]), noise[1:]):
            z, q = self.step(zs[-1], *inputs)
            zs.append(z)
            qs.append(q)
        scale = F.softplus(self.scale) + c.MIN_SCALE
        squares = F.mse_loss(self.emission(torch.stack(zs)), x, reduction="sum")
        nll = 0.5 * squares / scale.square() + x.numel() * (scale.log() + 0.5 * c.LOG_2PI)
        return (nll + kl(*gaussian(torch.stack(qs)))) / x.shape[1]


class DKS(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.combiner, self.q = nn.GRU(8, 32), nn.Linear(8, 32), nn.Linear(32, 16)
        self.gate, self.proposal = mlp(8, 32, 8), mlp(8, 32, 8)
        self.skip, self.scale, self.emission = nn.Linear(8, 8), nn.Linear(8, 8), mlp(8, 32, 32, 16)

    def step(self, z, projected, noise, half_weight):
        q = torch.addmm(projected, self.combiner(z).tanh(), half_weight)
        return sample(q, noise), q

    def forward(self, x):
        projected, half_weight = self.q(0.5 * self.gru(x.flip(0))[0].flip(0)), 0.5 * self.q.weight.T
        zs, qs = [torch.zeros(x.shape[1], 8)], []
        for inputs in zip(projected, torch.randn(*x.shape[:2], 8)):
            z, q = self.step(zs[-1], *inputs, half_weight)
            zs.append(z)
            qs.append(q)
        z = torch.stack(zs)
        before = z[:-1]
        proposal = self.proposal(before)
        prior = (
            torch.lerp(self.skip(before), proposal, self.gate(before).sigmoid()),
            F.softplus(self.scale(proposal.relu())) + c.MIN_SCALE,
        )
        nll = gaussian_nll(x, *gaussian(self.emission(z[1:]))).sum() + 0.5 * c.LOG_2PI * x.numel()
        return (nll + kl(*gaussian(torch.stack(qs)), *prior)) / x.shape[1]


class Smooth(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(28, 64, bidirectional=True)
        self.transition = mlp(32, 128, 64, activation=nn.Softsign)
        self.q_mean, self.q_h = nn.Linear(32, 128, bias=False), nn.Linear(128, 128)
        self.q_out, self.emission = nn.Linear(128, 64), mlp(32, 128, 28, activation=nn.Softsign)

    def step(self, z, projected, noise):
        shift, raw = self.transition(z).chunk(2, 1)
        mean = z + shift
        q = self.q_out(F.softsign(torch.addmm(projected, mean, self.q_mean.weight.T)))
        return mean + sample(q, noise), q, raw

    def forward(self, x):
        z, steps = torch.zeros(x.shape[1], 32), []
        for inputs in zip(self.q_h(self.gru(x)[0]), torch.randn(*x.shape[:2], 32)):
            steps.append(self.step(z, *inputs))
            z = steps[-1][0]
        z, q, raw = map(torch.stack, zip(*steps))
        divergence = kl(*gaussian(q), 0.0, F.softplus(raw) + c.MIN_SCALE)
        return (bernoulli_nll(x, self.emission(z)) + divergence) / x.shape[1]


class FIVO(nn.Module):
    def __init__(self):
        super().__init__()
        self.transition, self.emission = (mlp(4, 32, 8, activation=nn.Tanh) for _ in range(2))
        self.q_z, self.q_x, self.q_out = nn.Linear(4, 32, bias=False), nn.Linear(4, 32), nn.Linear(32, 8)

    def step(self, before, logw, x, projected, noise, constant, positions):
        batch, count = logw.shape
        mean, scale = gaussian(self.q_out(torch.addmm(projected, before, self.q_z.weight.T).tanh()))
        z = torch.addcmul(mean, scale, noise)
        terms = (
            scale.log()
            - gaussian_nll(z, *gaussian(self.transition(before)))
            - gaussian_nll(x, *gaussian(self.emission(z)))
        )
        logw = logw + constant + terms.view(batch, count, -1).sum(2)
        increment = logw.logsumexp(1, keepdim=True)
        logw = logw - increment
        w = logw.detach().exp()
        resample = w.square().sum(1, keepdim=True) > 2 / count
        ancestors = torch.searchsorted(w.cumsum(1), positions).clamp(max=count - 1)
        ancestors = torch.where(resample, ancestors, torch.arange(count))
        z = z.view(batch, count, -1).gather(1, ancestors[..., None].expand(-1, -1, 4)).view(-1, 4)
        return z, torch.where(resample, -math.log(count), logw), increment

    def forward(self, x):
        (steps, batch), count = x.shape[:2], c.FIVO_PARTICLES
        noise = torch.randn(steps, batch * count, 4)
        constant = 0.5 * (noise.square() - c.LOG_2PI).view(steps, batch, count, 4).sum(3)
        positions = (torch.arange(count) + torch.rand(steps, batch, 1)) / count
        x, projected = x.repeat_interleave(count, 1), self.q_x(x).repeat_interleave(count, 1)
        z, logw, increments = torch.zeros(batch * count, 4), torch.full((batch, count), -math.log(count)), []
        for inputs in zip(x, projected, noise, constant, positions):
            z, logw, increment = self.step(z, logw, *inputs)
            increments.append(increment)
        return -torch.stack(increments).sum() / batch


class DeepSet(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = mlp(2, 64, 64), mlp(64, 64, 3)
        self.equivariant = nn.ModuleList(nn.Linear(64, 64) for _ in range(2))

    def forward(self, points, target):
        z = self.embed(points).relu()
        for layer in self.equivariant:
            z = layer(z - z.max(1, keepdim=True).values).relu()
        return F.mse_loss(self.head(z.logsumexp(1)), target)


MODELS = {"vae": VAE, "dvbf": DVBF, "dks": DKS, "smooth": Smooth, "fivo": FIVO, "deepset": DeepSet}


def learning(name):
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    model = MODELS[name]()
    params = list(model.parameters())
    if name == "fivo" and shutil.which("g++"):  # torch.compile does not speed up the others
        model.step = torch.compile(model.step)
    optimiser = torch.optim.Adam(params, c.LEARNING_RATE, fused=True)
    batches = itertools.cycle(zip(*map(torch.from_numpy, c.learning_inputs(name))))

    def call():
        optimiser.zero_grad()
        loss = model(*next(batches))
        loss.backward()
        nn.utils.clip_grad_norm_(params, c.CLIP_NORM, foreach=True)
        optimiser.step()
        return loss.item()

    return c.Job(call)


WORKLOADS = {**dict.fromkeys(MODELS, learning), "first-step": lambda name: c.first_step_job(__file__)}

if __name__ == "__main__":
    if sys.argv[1:] == ["--one-step"]:
        print(learning("dks").call(), flush=True)
    else:
        c.main("torch", WORKLOADS)
