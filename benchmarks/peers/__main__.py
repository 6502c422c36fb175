"""The rows, the targets and the report."""

import argparse
import os
import statistics
import sys
import tempfile
from contextlib import ExitStack, closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from benchmarks import peers
from benchmarks.peers.contenders import cifar, dali, ffcv, ours, torchvision
from benchmarks.peers.inputs import Inputs
from benchmarks.peers.turns import Player

from filmstrip import _core

BUSY_SECONDS = 0.5e-3  # of pure Python in the training loop, for each image
NEEDS = {dali: "nvidia.dali", ffcv: "ffcv"}

# Each section's first row is filmstrip's. The others have the ratio that it must reach, if any.
SECTIONS = {
    "Photos at full size": {
        "filmstrip": (partial(ours), None),
        "filmstrip, held to AVX2": (partial(ours, kernel="avx2"), None),
        "torchvision": (partial(torchvision), 5),
        "torchvision, decode_image": (partial(torchvision, pil=False), None),
        "DALI": (partial(dali), 2.4),
        "FFCV, long side 500": (partial(ffcv, mode="jpg", long_side=500), 2),
    },
    "Shrunk to 256 beforehand": {
        "filmstrip, size 256": (partial(ours, size=256, qp=22), None),
        "torchvision, size 256": (partial(torchvision, kind="resized"), None),
        "DALI, size 256": (partial(dali, kind="resized"), 1.7),
        "FFCV, size 256": (partial(ffcv, mode="jpg"), 2),
    },
    "Decoded in RAM": {
        "filmstrip, cache": (partial(ours, size=256, qp=22, cache="16GB"), None),
        "FFCV, decoded": (partial(ffcv, mode="raw"), 3),
    },
    "12-megapixel photos": {
        "filmstrip, large": (partial(ours, kind="large"), None),
        "torchvision, large": (partial(torchvision, kind="large"), 40),
    },
    "PNG photos": {
        "filmstrip, PNG": (partial(ours, kind="png"), None),
        "torchvision, PNG": (partial(torchvision, kind="png"), 20),
    },
    "32x32 images": {
        "filmstrip, tiny": (partial(ours, kind="tiny"), None),
        "torchvision, from memory": (partial(cifar), 15),
    },
}
BUSY = "Beside busy Python"
BUSY_ROWS = ("filmstrip", "torchvision", "DALI")


def installed(contender):
    if kernel := contender.keywords.get("kernel"):
        return kernel in _core.cpu_kernels()
    try:
        return contender.func not in NEEDS or find_spec(NEEDS[contender.func]) is not None
    except ModuleNotFoundError:
        return False


def rate_of(turns):
    return statistics.median(turn[0] for turn in turns)


def ratio(turns, others):
    return rate_of(turns) / rate_of(others)


def play(title, rows, inputs, options, stored):
    """Gives each row's turns by section, and adds its bytes an image to `stored`."""
    with ExitStack() as stack:
        players = {}
        for name, (contender, _) in rows.items():
            if installed(contender):
                print(f"preparing {name}", file=sys.stderr)
                player = Player(contender, inputs, options.threads, options.batch_size)
                players[name] = stack.enter_context(closing(player))
                stored[name] = player.bytes_an_image
        results = {title: {name: [] for name in players}}
        if busy := {name: [] for name in players if name in BUSY_ROWS}:
            results[BUSY] = busy
        for _ in range(options.rounds):
            for section, turns in results.items():
                for name in turns:
                    turns[name].append(players[name].turn(BUSY_SECONDS if section == BUSY else 0))
    return results


def report(results, stored):
    for title, rows in results.items():
        print(f"\n| {title} | Images/s | filmstrip's ratio | CPU ms | Memory, MB | kB stored |")
        print("|---|--:|--:|--:|--:|--:|")
        for name, turns in rows.items():
            rate, cpu, memory = map(statistics.median, zip(*turns, strict=True))
            print(
                f"| {name} | {rate:,.0f} | {ratio(next(iter(rows.values())), turns):.2f} "
                f"| {cpu * 1e3:.2f} | {memory / 1e6:,.0f} | {stored[name] / 1e3:.0f} |"
            )


def missed_targets(results):
    print()
    for title, rows in results.items():
        for name, (_, target) in SECTIONS.get(title, {}).items():
            if target and name in rows:
                reached = ratio(next(iter(rows.values())), rows[name])
                print(f"{title}, against {name}: {reached:.2f}, target {target}")
                yield reached < target


def draw(results, path):
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "filmstrip", "font.size": 9})
    heights = [len(rows) for rows in results.values()]
    figure, panels = plt.subplots(
        len(results), figsize=(7, 8), height_ratios=heights, layout="constrained"
    )
    for panel, (title, rows) in zip(panels, results.items(), strict=True):
        rates = [rate_of(turns) for turns in rows.values()]
        colours = ["#d9480f" if name.startswith("filmstrip") else "#868e96" for name in rows]
        panel.bar_label(panel.barh(list(rows), rates, color=colours), fmt="{:,.0f}", padding=3)
        panel.set_title(f"{title} (images/s)", loc="left")
        panel.set(xticks=[], xlim=(0, max(rates) * 1.12))
        panel.invert_yaxis()
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser(description=peers.__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path, help="any folder of images")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--images", type=int, default=2000, help="repeat the photos up to this")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="a folder to keep the prepared inputs in")
    parser.add_argument("--only", nargs="+", default=[""], help="sections whose titles start so")
    parser.add_argument("--chart", type=Path, help="an SVG or PNG file to draw")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])

    with ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        inputs = Inputs(options.photos, folder, options.images)
        results, stored = {}, {}
        for title, rows in SECTIONS.items():
            if title.startswith(tuple(options.only)):
                results |= play(title, rows, inputs, options, stored)

    print(f"{inputs.images} images, {options.threads} threads, batches of {options.batch_size}")
    report(results, stored)
    if options.chart:
        draw(results, options.chart)
    return int(sum(missed_targets(results)) > 0)


if __name__ == "__main__":
    sys.exit(main())
