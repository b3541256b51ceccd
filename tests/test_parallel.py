import threading

from tfmedseg.parallel import ordered_map


def test_an_abandoned_map_does_not_block_the_thread_that_collects_it():
    started, release = threading.Event(), threading.Event()

    def work(item):
        if item:
            started.set()
            release.wait()

    results = ordered_map(work, range(3), 2)
    next(results)
    started.wait()
    collector = threading.Thread(target=results.close)
    collector.start()
    collector.join(20)
    is_stuck = collector.is_alive()
    release.set()
    assert not is_stuck
