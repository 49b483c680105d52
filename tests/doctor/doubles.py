"""A worker process whose engine is changed as its last argument says. The rest is the product's own."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

from harness.engines import child, devices, runner


def metal_log(gpu_layers, splits):
    """The lines of llama.cpp's log that placement is read from."""
    places = ["CPU"] * (5 - gpu_layers) + ["MTL0"] * gpu_layers
    lines = [f"load_tensors: layer {n:3} assigned to device {at}, is_swa = 0" for n, at in enumerate(places)]
    return "\n".join([*lines, f"sched_reserve: graph: nodes = 71, splits = {splits}, input objects = 4"])


def asynchronous_llama(fault):
    """As on Metal: a feed returns at once, and reading the logits waits for it."""
    from harness.engines import llama

    device = ThreadPoolExecutor(1)

    class Engine(llama.LlamaEngine):
        def feed(self, ids, logits):
            device.submit(time.sleep, 0.03)
            device.submit(super().feed, ids, logits)

        def wait(self):
            if fault != "no_wait":
                device.submit(super().wait).result()

        def clear(self):
            device.submit(super().clear)

        def logits(self):
            logits = device.submit(super().logits).result()
            return logits * float("nan") if fault == "nan" else logits

        def placement(self):
            return llama.read_placement(metal_log(3 if fault == "partial" else 5, 2))

    llama.LlamaEngine = Engine
    runner.gpus = lambda _: [devices.Gpu("Apple M4 Pro", 16 * 2**30)]


def unevaluated_mlx():
    """The real MLX, with the mistake of never calling mx.eval."""
    import mlx.core as mx

    from harness.engines.mlx import MlxEngine

    def feed(self, ids, logits):
        self._logits = self._model(mx.array(ids)[None], cache=self._cache)[:, -1]

    MlxEngine.feed = feed


def main():
    if (fault := sys.argv.pop()) == "no_eval":
        unevaluated_mlx()
    else:
        asynchronous_llama(fault)
    child.main()
