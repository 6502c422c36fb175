"""What is timed. Each runs in a new process, with an empty cache in FILMSTRIP_CACHE."""

import io
import itertools
import os
import time

import torch
from benchmarks.costs import memory_bytes
from benchmarks.peers.contenders import recipe
from PIL import Image
from torchvision import transforms

import filmstrip

BATCH, THREADS = 256, 2
TRAIN = recipe(transforms, transforms.ToTensor())
SMALL = transforms.Compose([transforms.RandomResizedCrop(32), transforms.ToTensor()])


def loader_of(where, stream, transform=TRAIN, batch_size=BATCH, **sampling):
    data = filmstrip.Dataset(where, transform, stream=stream)
    sampler = filmstrip.Sampler(data, **sampling)
    return filmstrip.DataLoader(
        data, batch_size=batch_size, sampler=sampler, threads=THREADS, device="cpu"
    )


def first_epoch(make, *arguments, **options):
    """Images a second, and this process's CPU seconds for each. Opening is included."""
    torch.set_num_threads(THREADS)
    start, cpu = time.perf_counter(), time.process_time()
    images = sum(len(batch[1]) for batch in make(*arguments, **options))
    return images / (time.perf_counter() - start), (time.process_time() - cpu) / images


def epochs(where, stream):
    """Images a second in the first epoch, and at best in the next three."""
    loader = loader_of(where, stream, batch_size=64)
    first, *later = (first_epoch(lambda: loader)[0] for _ in range(4))
    return first, max(later)


def first_batch(where, batch_size):
    start = time.perf_counter()
    next(iter(loader_of(where, "200GB", batch_size=batch_size)))
    return time.perf_counter() - start


def peak_memory(where, images):
    """The most that is private, and the most that is resident, over the first images."""
    peaks = {"RssAnon": 0, "VmRSS": 0}
    for _ in itertools.islice(loader_of(where, "200GB", SMALL), images // BATCH):
        peaks = {name: max(peak, memory_bytes(name)) for name, peak in peaks.items()}
    return tuple(peaks.values())


def decoded(jpeg, label):
    return TRAIN(Image.open(io.BytesIO(jpeg)).convert("RGB")), int(label)


def webdataset(urls):
    import webdataset

    data = webdataset.WebDataset(urls, shardshuffle=len(urls)).shuffle(1000)
    data = data.map(lambda sample: decoded(sample["jpg"], sample["cls"]))
    return torch.utils.data.DataLoader(
        data, BATCH, num_workers=THREADS, multiprocessing_context="fork"
    )


def litdata(url):
    import litdata

    # Its fastest client takes only HTTPS, and it has no public setting for that.
    litdata.streaming.downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True
    data = litdata.StreamingDataset(
        url,
        cache_dir=os.environ["FILMSTRIP_CACHE"],
        shuffle=True,
        storage_options={"endpoint_url": os.environ["AWS_ENDPOINT_URL"]},
        transform=lambda sample: decoded(sample["image"], sample["label"]),
    )
    options = {"num_workers": THREADS, "multiprocessing_context": "fork"}
    return litdata.StreamingDataLoader(data, batch_size=BATCH, **options)
