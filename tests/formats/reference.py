"""Prints the slices of another tool's file, as read with Python's own sqlite3, csv and json.

Each line is a side (`gpu` or `host`), a start and a duration in nanoseconds, and a kernel's name.

python tests/formats/reference.py FORMAT FILE
"""

import csv
import gzip
import json
import sqlite3
import sys
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

# Whether it is a GPU's work, its start, its end, and its name if it is a kernel.
Slice = tuple[bool, int, int, str]


def query(path: Path, sql: str) -> Iterator[Slice]:
    yield from sqlite3.connect(f"file:{path}?immutable=1", uri=True).execute(sql)


def rocpd(path: Path) -> Iterator[Slice]:
    return query(
        path,
        """SELECT 1, start, end, name FROM kernels
        UNION ALL SELECT 1, start, end, '' FROM memory_copies
        UNION ALL SELECT 0, start, end, '' FROM regions
        UNION ALL SELECT 0, start, end, '' FROM rocpd_memory_allocate""",
    )


def rpd(path: Path) -> Iterator[Slice]:
    return query(
        path,
        "SELECT 1, start, end, description FROM op UNION ALL SELECT 0, start, end, '' FROM api",
    )


def csv_file(path: Path) -> Iterator[Slice]:
    for row in csv.DictReader(path.read_text(encoding="utf-8").splitlines()):
        is_work = row.get("Kind") in ("KERNEL_DISPATCH", "MEMORY_COPY")
        times = int(row["Start_Timestamp"]), int(row["End_Timestamp"])
        yield is_work, *times, row.get("Kernel_Name", "")


def csv_folder(path: Path) -> Iterator[Slice]:
    for sibling in path.parent.glob("*_trace.csv"):
        yield from csv_file(sibling)


def chrome(path: Path) -> Iterator[tuple[dict[str, Any], str, int, int]]:
    """Each timed event, with the names of its process and thread, its start and its end."""
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    document = json.loads(text, parse_float=Decimal)
    events = document["traceEvents"] if isinstance(document, dict) else document
    names = {
        (
            event["pid"],
            event.get("tid") if event["name"] == "thread_name" else None,
        ): event["args"]
        for event in events
        if event.get("name") in ("process_name", "thread_name")
    }
    for event in events:
        if event.get("ph") in ("X", "i"):
            keys = [(event["pid"], None), (event["pid"], event["tid"])]
            row = " ".join(names[key]["name"] for key in keys if key in names)
            start, duration = (round(Decimal(event.get(key, 0)) * 1000) for key in ("ts", "dur"))
            yield event, row, start, start + duration


def rpd2tracing(path: Path) -> Iterator[Slice]:
    for event, row, start, end in chrome(path):
        is_kernel = event["args"]["desc"] == "KernelExecution"
        yield row.startswith("GPU"), start, end, event["name"] if is_kernel else ""


def xla(path: Path) -> Iterator[Slice]:
    for event, row, start, end in chrome(path):
        if "Stream #" in row:
            yield True, start, end, event["name"].removesuffix(".kd")
        elif "/host:CPU" in row:
            yield False, start, end, ""


def fused(path: Path) -> Iterator[Slice]:
    for event, _, start, end in chrome(path):
        if event["cat"] == "kernel":
            yield True, start, end, event["name"]


READERS: list[Callable[[Path], Iterator[Slice]]] = [
    rocpd,
    rpd,
    csv_file,
    csv_folder,
    rpd2tracing,
    xla,
    fused,
]


def main() -> None:
    reader = next(reader for reader in READERS if reader.__name__ == sys.argv[1])
    for is_work, start, end, name in reader(Path(sys.argv[2])):
        print("gpu" if is_work else "host", start, end - start, name)


if __name__ == "__main__":
    main()
