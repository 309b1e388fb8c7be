"""Files and pipes, gzipped or not."""

import gzip
import os
import random

import pytest

from streamod.daemon.ports import Chunk, Exhausted, Quiet
from streamod.errors import UsageError
from streamod.settings import make_settings
from streamod_adapters.files import FileSource
from streamod_adapters.files.input import CHUNK_BYTES, Input
from support.command import SPIKE, as_lines, healthy, json_lines, streamod
from support.delivery import Collector, file_daemon, run_files

DATA = as_lines(healthy(1500))


def opened(path, **settings):
    source = FileSource([path], make_settings(**settings))
    source.poll(0, False)
    source.start(None, None)
    return source


def drain(source):
    """The chunks up to the end, or until the input is quiet."""
    chunks = []
    while True:
        for event in source.poll(0, False):
            if isinstance(event, Exhausted | Quiet):
                return chunks
            if isinstance(event, Chunk):
                chunks.append(event.data)


@pytest.mark.parametrize(
    "pack",
    [
        lambda data: data,
        gzip.compress,
        lambda data: (
            gzip.compress(data[:3]) + gzip.compress(b"") + gzip.compress(data[3:]) + bytes(9)
        ),
    ],
)
@pytest.mark.parametrize("data", [b"", b"\x1f", b"\x1fa\n", DATA], ids=len)
def test_bytes_come_through_a_pipe_however_they_are_cut(tmp_path, caplog, pack, data):
    os.mkfifo(tmp_path / "pipe")
    source, noise, packed = opened(tmp_path / "pipe"), random.Random(0), pack(data)
    chunks = drain(source)
    with (tmp_path / "pipe").open("wb", buffering=0) as pipe:
        while packed:
            size = noise.choice([1, 1, 2, 700])
            pipe.write(packed[:size])
            packed = packed[size:]
            chunks += drain(source)
        assert b"".join(chunks) == data or data == b"\x1f"
    assert b"".join(chunks + drain(source)) == data
    assert not caplog.records


def test_what_a_pipe_holds_at_the_start_is_read_at_once(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with (tmp_path / "pipe").open("r+b", buffering=0) as pipe:
        pipe.write(b"early\n")
        assert drain(opened(tmp_path / "pipe")) == [b"early\n"]


def test_highly_compressed_file_comes_in_bounded_chunks(tmp_path):
    (tmp_path / "in").write_bytes(gzip.compress(b"\n" * (5 * CHUNK_BYTES + 1)))
    assert list(map(len, drain(opened(tmp_path / "in")))) == [*[CHUNK_BYTES] * 5, 1]


def test_gzip_on_standard_input():
    packed = gzip.compress(DATA + as_lines([SPIKE]))
    assert json_lines(streamod("run", input=packed).stdout)[0]["seq"] == 1501


def test_cut_gzip_keeps_its_whole_lines_and_the_next_file_is_read(tmp_path, caplog):
    (tmp_path / "cut").write_bytes(gzip.compress(DATA, 0)[:30_000])
    (tmp_path / "next").write_bytes(DATA)
    sink = run_files(tmp_path / "cut", tmp_path / "next")
    assert sink.records == DATA[: 30_000 - 15].count(b"\n") + 1500
    assert not sink.all("rejections")
    assert "cut is a gzip file that is cut short" in caplog.text


def test_damaged_gzip_is_reported(tmp_path, caplog):
    (tmp_path / "in").write_bytes(gzip.compress(DATA) + b"garbage")
    assert run_files(tmp_path / "in").records == 1500
    assert "is a damaged gzip file" in caplog.text


def test_each_file_has_its_own_format_name_and_line_numbers(tmp_path):
    (tmp_path / "a").write_bytes(b"kb,ms\n" + b"1,2\n" * 30 + b"3,4")
    (tmp_path / "b").write_bytes(as_lines(healthy(30)) + b'{"kb": \n')
    sink = Collector()
    daemon = file_daemon([tmp_path / "a", tmp_path / "b"], sink)
    daemon.run()
    assert sink.records == len(sink.scores) == 61
    rejected = [(one.file, bad.position) for one in sink.outcomes for bad in one.rejections]
    assert rejected == [(str(tmp_path / "b"), 31)]
    size = sum(path.stat().st_size for path in tmp_path.iterdir())
    assert daemon.status.progress == (size, size)


def test_missing_file_or_folder_is_refused_before_any_work(tmp_path):
    with pytest.raises(UsageError, match="nowhere: No such file"):
        FileSource([__file__, tmp_path / "nowhere"], make_settings())
    with pytest.raises(UsageError, match="it is a folder"):
        FileSource([tmp_path], make_settings())


def test_a_writer_that_trickles_does_not_hold_back_what_has_been_read(tmp_path, monkeypatch):
    os.mkfifo(path := tmp_path / "pipe")
    source, writer = Input(str(path)), os.open(path, os.O_WRONLY)
    os.write(writer, b"x" * (CHUNK_BYTES // 2))
    ready = source.ready

    def trickling(timeout):
        if timeout:
            os.write(writer, b"line\n")
        return ready(0)

    monkeypatch.setattr(source, "ready", trickling)
    assert len(source.read(8 * CHUNK_BYTES)) < CHUNK_BYTES // 2 + 100
    os.close(writer)
    source.close()
