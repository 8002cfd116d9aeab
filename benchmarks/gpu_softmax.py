"""GPU softmax beside torch.softmax and a plain copy. Needs a card; ci/gpu-card.sh runs it.

The target is 1.5 times PyTorch's speed, or 90% of the copy's where that is nearer. It is judged on
the device's time, from a replayed graph. The last column adds Python's: calls made one by one.
"""

import os
import statistics
import sys
from functools import partial

import torch

from manyarch.kernels import softmax

SHAPES = [(512, 1024), (4096, 1024), (4096, 2048), (2048, 4096), (16384, 4096)]
SHAPES += [(1024, 32000), (1024, 50257), (512, 128256)]  # Llama 2, GPT-2 and Llama 3.
# These have no target: routers, short and odd rows, decoding, and rows too long for registers.
OTHERS = [(8, 128), (300000, 60), (100000, 577), (3000, 20000), (4, 151936), (40, 700000)]
ATTENTION = (8, 16, 1024, 1024)  # With a scale, and one mask for all heads.
CALLS, ROUNDS = 20, 15


def repeated(call):
    for _ in range(CALLS):
        call()


def as_graph(call):
    call()  # Loading and asking the device are not for a capture.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        repeated(call)
    return graph.replay


def microseconds(runs):
    """The median time of one call, for runs that take turns."""
    times = [[] for _ in runs]
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for _ in range(ROUNDS):
        for run, own in zip(runs, times, strict=True):
            run()  # The card is then busy while the next is queued.
            start.record()
            run()
            end.record()
            end.synchronize()
            own.append(start.elapsed_time(end) * 1000 / CALLS)
    return [statistics.median(own) for own in times]


def report(x, ours, peer, has_target=False):
    """Whether a target was missed."""
    own, theirs, copy = microseconds([as_graph(call) for call in (ours, peer, x.clone)])
    own_eager, their_eager = microseconds([partial(repeated, call) for call in (ours, peer)])
    is_missed = has_target and own > max(theirs / 1.5, copy / 0.9)
    print(
        f"{str(x.dtype).removeprefix('torch.'):9} {' x '.join(map(str, x.shape)):21}"
        f"{own:6.1f} us {theirs / own:8.2f} {copy / own:8.0%}  "
        f"{'MISSED' if is_missed else 'met' * has_target:6} {their_eager / own_eager:8.2f}"
    )
    return is_missed


def torch_attention(x, scale, mask):
    return torch.softmax(torch.add(mask, x, alpha=scale), -1)


def main():
    os.environ["MANYARCH_GPU"] = "require"
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    print(
        "type      shape                     time  x torch  of copy  target  x torch, from Python"
    )
    misses = 0
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        for shape in SHAPES + OTHERS:
            x = (torch.randn(shape, device="cuda") * 3).to(dtype)
            ours, peer = partial(softmax, x), partial(torch.softmax, x, -1)
            torch.testing.assert_close(ours(), peer())
            misses += report(x, ours, peer, shape in SHAPES)
        x = torch.randn(ATTENTION, device="cuda", dtype=dtype)
        mask = torch.full_like(x[0, 0], -torch.inf).triu(1)
        ours, peer = (partial(call, x, 0.125, mask) for call in (softmax, torch_attention))
        torch.testing.assert_close(ours(), peer())
        report(x, ours, peer)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
