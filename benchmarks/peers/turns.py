"""Keeps each contender in a process of its own, and times it when its turn comes."""

import multiprocessing
import time

import psutil
import torch
from benchmarks.peers.inputs import bytes_of

TURN_SECONDS = 2
SETTLE_SECONDS = 0.5  # for a loader that reads ahead into the next contender's turn


def family():
    children = psutil.Process().children(recursive=True)
    return [psutil.Process(), *(each for each in children if each.status() != psutil.STATUS_ZOMBIE)]


def cpu_seconds():
    return sum(sum(process.cpu_times()[:2]) for process in family())


def memory():
    """What is resident and no file's, with pages that processes share counted once."""
    total = 0
    for process in family():
        with open(f"/proc/{process.pid}/smaps_rollup") as rollup:
            fields = dict(line.split(":") for line in list(rollup)[1:])
        total += sum(int(fields[name].split()[0]) for name in ("Pss_Anon", "Pss_Shmem")) * 1024
    return total


def keep_python_busy(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(number for number in range(1000))


def serve(connection, contender, inputs, threads, batch_size):
    torch.set_num_threads(threads)
    baseline = memory()
    path, one_pass = contender(inputs, threads, batch_size)
    images = sum(one_pass())
    if inputs.images - batch_size < images < inputs.images:  # it drops its last batch
        images = inputs.images
    connection.send(bytes_of(path) / images if path else 0)
    while (busy := connection.recv()) is not None:
        start, cpu, images = time.perf_counter(), cpu_seconds(), 0
        while time.perf_counter() - start < TURN_SECONDS:
            for count in one_pass():
                images += count
                keep_python_busy(busy * count)
        rate = images / (time.perf_counter() - start)
        connection.send((rate, (cpu_seconds() - cpu) / images, memory() - baseline))


class Player:
    """Made when its contender has run one pass, to warm up."""

    def __init__(self, *arguments):
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(theirs, *arguments))
        self._process.start()
        theirs.close()
        self.bytes_an_image = self._connection.recv()

    def turn(self, busy):
        """Images a second, CPU seconds an image, and bytes of memory."""
        time.sleep(SETTLE_SECONDS)
        self._connection.send(busy)
        return self._connection.recv()

    def close(self):
        self._connection.send(None)
        self._process.join()
