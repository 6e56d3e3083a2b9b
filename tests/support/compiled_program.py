"""Compiles the same code with and without timers: `compiled_program.py MODULE_TO_IMPORT_FIRST`."""

import sys
from contextlib import nullcontext

__import__(sys.argv[1])

import torch  # noqa: E402

import otel_timers  # noqa: E402


def models(timer, timed):
    @timed
    def twice(x):
        yield x.sin()
        yield x.cos()

    class Whole(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = timed(torch.nn.ReLU())

        @timed
        def forward(self, x):
            with timer("encode"):
                a, b = twice(x)
            return self.layer(timed(lambda: a + b)())

    @timed
    def broken(x):
        with timer("step"):
            x = x.sin()
            torch._dynamo.graph_break()
            return x.cos()

    return (Whole(), True), (lambda x: broken(x * 2) * 3, False)


def compiled(model, fullgraph):
    """The number of operations in each graph, and the result."""
    sizes = []

    def backend(graph, inputs):
        sizes.append(sum(node.op.startswith("call") for node in graph.graph.nodes))
        return graph.forward

    torch._dynamo.reset()
    return sizes, torch.compile(model, backend=backend, fullgraph=fullgraph)(torch.ones(2)).tolist()


class Guarded(torch.nn.Module):
    def forward(self, x):
        if not torch.jit.is_scripting():
            with otel_timers.hierarchical_timer("forward"):
                return x.sin()
        return x.sin()


ours = models(otel_timers.hierarchical_timer, otel_timers.timed)
for timed_model, plain_model in zip(ours, models(nullcontext, lambda f: f), strict=True):
    assert compiled(*timed_model) == compiled(*plain_model), compiled(*timed_model)
for number in range(12):  # more than the 8 compilations that one code object may have
    function = otel_timers.timed(eval(f"lambda x: x + {number}"))
    assert torch.compile(function, backend="eager", fullgraph=True)(torch.zeros(1)) == number
assert torch.jit.script(Guarded())(torch.zeros(1)) == 0
assert not otel_timers.get_timer_root().children
torch.jit.trace(ours[0][0], torch.ones(2))
assert otel_timers.get_timer_root().children
print("ok")
