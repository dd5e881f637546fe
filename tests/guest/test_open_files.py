import bz2
import gzip
import lzma
import tarfile
import zipfile
from functools import partial

import pandas as pd
import pytest


def unzipped(path):
    with zipfile.ZipFile(path) as archive:
        return archive.read("a")


def untarred(path):
    with tarfile.open(path) as archive:
        return archive.extractfile("a").read()


def header(read):
    return lambda path: ",".join(read(path).columns).encode()


def decompressed(module):
    return lambda path: module.decompress(path.read_bytes())


TAR = "info = tarfile.TarInfo('a'); info.size = 3; f.addfile(info, io.BytesIO(b'a,b'))"
FRAME = "pd.DataFrame({'a': [1], 'b': [2]})"
LEFT_OPEN = {
    "bytes.gz": ("f = gzip.open(name, 'wb'); f.write(b'a,b')", decompressed(gzip)),
    "text.gz": ("f = gzip.open(name, 'wt'); f.write('a,b')", decompressed(gzip)),
    "wrapped.gz": (
        "f = gzip.GzipFile(fileobj=open(name, 'wb'), mode='w'); f.write(b'a,b')",
        decompressed(gzip),
    ),
    "text.bz2": ("f = bz2.open(name, 'wt'); f.write('a,b')", decompressed(bz2)),
    "text.xz": ("f = lzma.open(name, 'wt'); f.write('a,b')", decompressed(lzma)),
    "whole.zip": ("f = zipfile.ZipFile(name, 'w'); f.writestr('a', 'a,b')", unzipped),
    "member.zip": (
        "f = io.TextIOWrapper(zipfile.ZipFile(name, 'w').open('a', 'w')); f.write('a,b')",
        unzipped,
    ),
    "files.tar.gz": (f"f = tarfile.open(name, 'w:gz'); {TAR}", untarred),
    "stream.tar.xz": (f"f = tarfile.open(name, 'w|xz'); {TAR}", untarred),
    "book.xlsx": (
        f"f = pd.ExcelWriter(name); {FRAME}.to_excel(f, index=False)",
        header(partial(pd.read_excel, engine="openpyxl")),
    ),
    "rows.arrow": (
        f"t = pa.table({FRAME}); f = pa.ipc.new_file(name, t.schema); f.write_table(t)",
        header(pd.read_feather),
    ),
    "rows.parquet": (
        f"t = pa.table({FRAME}); f = pq.ParquetWriter(name, t.schema); f.write_table(t)",
        header(pd.read_parquet),
    ),
}
IMPORTS = "import bz2, gzip, io, lzma, tarfile, zipfile, pandas as pd, pyarrow as pa, pyarrow.parquet as pq\n"


@pytest.mark.parametrize("name", LEFT_OPEN)
def test_a_file_that_is_left_open_is_delivered_whole(box, name):
    code, read = LEFT_OPEN[name]
    run = box.run(f"{IMPORTS}name = {name!r}\n{code}")
    assert run.error is None, run.summary
    assert read(run.files[0]) == b"a,b"
    assert run.summary.count(f"{name} was left open") == 1


def test_a_later_write_to_it_fails_loudly(box):
    box.run(f"{IMPORTS}f = pd.ExcelWriter('late.xlsx'); {FRAME}.to_excel(f)")
    assert "was closed" in box.run(f"{FRAME}.to_excel(f, sheet_name='more')").error.message


def test_a_failed_program_s_archive_stays_open_for_the_next(box):
    box.run(f"{IMPORTS}f = gzip.open('retry.gz', 'wb'); f.write(b'a,'); 1 / 0")
    run = box.run("f.write(b'b'); f.close()")
    assert gzip.decompress(run.files[0].read_bytes()) == b"a,b" and not run.notes


def test_a_writer_that_was_closed_is_left_alone(box):
    code = f"file = open('own.xlsx', 'wb')\nwith pd.ExcelWriter(file) as f: {FRAME}.to_excel(f)"
    code += f"\nt = pa.table({FRAME})\nwith pa.ipc.new_file('own.arrow', t.schema) as g: g.write_table(t)"
    run = box.run(IMPORTS + code)
    assert run.error is None and "left open" not in run.summary


def test_a_pdf_that_is_left_open_is_completed(box):
    code = "from matplotlib import pyplot\nfrom matplotlib.backends.backend_pdf import PdfPages\n"
    run = box.run(code + "f = PdfPages('charts.pdf'); f.savefig(pyplot.figure())")
    assert run.files[0].read_bytes().rstrip().endswith(b"%%EOF")


def test_readers_and_archives_in_memory_stay_open(box):
    code = "with gzip.open('in.gz', 'wb') as f: f.write(b'ab')\nf = gzip.open('in.gz')"
    assert not box.run(f"{IMPORTS}{code}\nz = zipfile.ZipFile(io.BytesIO(), 'w')").notes
    assert box.run("z.writestr('a', 'b'); f.read()").value == "b'ab'"
