import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from corrie.errors import InvalidInputError, LimitError
from corrie_pipelines.documents.extraction import Limits
from corrie_pipelines.documents.parsers import Parsers


def parser_of(parsers):
    """Start a parser, and return its process."""
    before = set(psutil.Process().children())
    assert parsers.extract(b"ready", "").blocks[0].text == "ready"
    (process,) = set(psutil.Process().children()) - before
    return process


def test_hung_parser_costs_one_document():
    with Parsers(Limits(seconds=3)) as parsers:
        parser_of(parsers).send_signal(signal.SIGSTOP)
        with pytest.raises(LimitError, match="time limit of 3 s"):
            parsers.extract(b"never read", "")
        assert parsers.extract(b"next", "").blocks[0].text == "next"


def test_crashed_parser_costs_one_document():
    with Parsers(Limits()) as parsers, ThreadPoolExecutor(1) as thread:
        process = parser_of(parsers)
        idle = sum(process.cpu_times()[:2])
        slow = thread.submit(parsers.extract, b"- *a*\n" * 10**6, "slow.md")
        while sum(process.cpu_times()[:2]) < idle + 0.05:
            assert not slow.done()
        process.kill()
        with pytest.raises(InvalidInputError, match="crashed"):
            slow.result()
        assert parsers.extract(b"next", "").blocks[0].text == "next"


def test_parser_past_the_memory_limit_costs_one_document():
    with Parsers(Limits(memory_bytes=120 * 2**20)) as parsers:
        with pytest.raises(LimitError, match="memory limit of 120 MiB"):
            parsers.extract(b"<html>" + b"<p>a</p>" * 2 * 10**6, "")
        assert parsers.extract(b"next", "").blocks[0].text == "next"


def test_parser_that_died_while_idle_costs_nothing():
    with Parsers(Limits()) as parsers:
        process = parser_of(parsers)
        process.kill()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        assert parsers.extract(b"next", "").blocks[0].text == "next"


def test_no_process_outlives_the_parsers():
    with Parsers(Limits()) as parsers:
        process = parser_of(parsers)
    assert not process.is_running()
