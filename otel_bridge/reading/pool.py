"""Jobs run in a pool of processes, and their results come back in the order of the jobs.

A process of the pool assembles and converts, and the caller alone writes. Small jobs go to the pool in chunks, and only
a few chunks are under way at a time, which bounds the memory. A very large job runs in the caller's process, where its
results need not be held all at once.
"""

import gc
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from otel_bridge.extension.jobs import Job, size_of
from otel_bridge.model.errors import BridgeError

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

Result = TypeVar("Result")

_MEGABYTE = 1024 * 1024
_BYTES_PER_PROCESS = 8 * _MEGABYTE  # A process that reads less takes longer to start than it saves.
# With two processes, reading a chunk then takes about 30 ms, which is long beside the cost of a message.
_BYTES_UNDER_WAY = 36 * _MEGABYTE
_SMALLEST_CHUNK = _MEGABYTE // 2
_LARGEST_POOLED_JOB = 48 * _MEGABYTE
_LARGEST_USUAL_BUFFER = 8 * _MEGABYTE
_CHUNKS_PER_PROCESS = 3  # While the caller waits for a slow chunk, the other processes still have work.
_MOST_PROCESSES = 8  # One writer cannot keep up with more.

# A process of the pool gets these when it starts, so that a chunk is only a range of indexes.
_jobs: Sequence[Job]
_work: Callable[[Job], Iterator[Any]]


def run_jobs(jobs: Sequence[Job], work: Callable[[Job], Iterator[Result]]) -> Generator[Result, None, None]:
    """Yield all that `work` yields for each job. `work` and its results must be picklable."""
    sizes = [size_of(job) for job in jobs]
    processes = _processes_for(sizes)
    pool = _start_pool(processes, jobs, work) if processes > 1 else None
    if pool is None:
        for job in jobs:
            yield from work(job)
        return

    under_way: deque[tuple[range, Future[list[Result]] | None]] = deque()

    def next_results() -> Iterator[Result]:
        chunk, future = under_way.popleft()
        if future is None:
            return work(jobs[chunk.start])
        return iter(future.result())

    from concurrent.futures import BrokenExecutor

    try:
        for chunk in _chunks(sizes, processes):
            if sizes[chunk.start] > _LARGEST_POOLED_JOB:
                under_way.append((chunk, None))
            else:
                under_way.append((chunk, pool.submit(_run_chunk, chunk)))
            if len(under_way) >= processes * _CHUNKS_PER_PROCESS:
                yield from next_results()
        while under_way:
            yield from next_results()
    except BrokenExecutor:
        raise BridgeError("a process that read the input has died. Nothing was lost; run the command again.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _processes_for(sizes: list[int]) -> int:
    """Choose the size of the pool from the machine, and from the input that can be read side by side."""
    pooled = [size for size in sizes if size <= _LARGEST_POOLED_JOB]
    shareable = sum(pooled) - max(pooled, default=0)
    return min(_usable_processors(), 1 + shareable // _BYTES_PER_PROCESS, _MOST_PROCESSES)


def _usable_processors() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _chunks(sizes: list[int], processes: int) -> Iterator[range]:
    """Yield runs of jobs that are worth one message each. A job of that size or more stands alone.

    The last chunks get ever smaller, so that all processes end at about the same time.
    """
    left = sum(sizes)
    start = 0
    total = 0
    for index, size in enumerate(sizes):
        share = min(left, _BYTES_UNDER_WAY) // (processes * _CHUNKS_PER_PROCESS)
        if index > start and total + size > max(share, _SMALLEST_CHUNK):
            yield range(start, index)
            left -= total
            start = index
            total = 0
        total += size
    yield range(start, len(sizes))


def _start_pool(processes: int, jobs: Sequence[Job], work: Callable[[Job], Iterator[Any]]) -> "Executor | None":
    """Start the processes, or return None on a machine without semaphores, such as some containers."""
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    # Once glibc has freed a block this large, it reuses the memory of smaller ones, and does not ask the kernel anew.
    bytes(_LARGEST_USUAL_BUFFER)
    # A forked process shares the modules that are loaded, and starts in a tenth of the time.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    try:
        pool = ProcessPoolExecutor(processes, context, initializer=_enter_pool, initargs=(jobs, work))
    except (OSError, NotImplementedError):
        return None
    pool.submit(_run_chunk, range(0))  # This forks now, before the caller has started any thread.
    return pool


def _enter_pool(jobs: Sequence[Job], work: Callable[[Job], Iterator[Any]]) -> None:
    global _jobs, _work
    _jobs = jobs
    _work = work
    gc.freeze()  # The collector would write to every object that was inherited, and so copy its page.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The caller gets Ctrl-C too, and shuts the pool down.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """End this process once the caller has been killed, because the pool would wait for work for ever."""
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_chunk(chunk: range) -> list[Any]:
    results = [result for index in chunk for result in _work(_jobs[index])]
    gc.collect(0)  # An assembler's parts refer to each other. They are quickest to free while they are in the cache.
    return results
