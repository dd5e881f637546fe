"""Tool search: recall@5 beside plain BM25, and the cost of a large catalogue.

    python benchmarks/search.py FOLDER [--hybrid]

Each JSON file in FOLDER has "tools" (name, description, parameters) and "queries" (query, gold).
"""

import argparse
import json
import math
import re
import statistics
import time
from collections import Counter, defaultdict
from pathlib import Path

from toolscript import Tool
from toolscript.tools.catalog import Catalog


def as_tool(entry, suffix=""):
    properties = {key: {"type": "string", "description": text} for key, text in entry["parameters"].items()}
    return Tool(
        name=entry["name"] + suffix,
        description=entry["description"],
        input_schema={"type": "object", "properties": properties},
        function=lambda **arguments: arguments,
    )


def plain_bm25(entries):
    """The peer: BM25 over the same text, with no stemming, stop words or field weights."""

    def split(text):
        return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())

    texts = [split(f"{each['name']} {each['description']} {each['parameters']}") for each in entries]
    average = statistics.mean(map(len, texts))
    counts = defaultdict(Counter)
    for place, text in enumerate(texts):
        for word in text:
            counts[word][place] += 1

    def search(query):
        scores = Counter()
        for found in (counts[word] for word in split(query)):
            rarity = math.log(1 + (len(texts) - len(found) + 0.5) / (len(found) + 0.5))
            for place, count in found.items():
                scores[place] += rarity * count / (count + 1.2 * (0.25 + 0.75 * len(texts[place]) / average))
        return [entries[place]["name"] for place, _ in scores.most_common(5)]

    return search


def ours(entries, kind):
    catalog = Catalog([as_tool(entry) for entry in entries], search=kind)
    return lambda query: [found["tool"] for found in catalog.search(query, 5)]


def recall(search, queries):
    return statistics.mean(
        len(set(search(each["query"])) & set(each["gold"])) / len(set(each["gold"])) for each in queries
    )


def timed(work, *arguments):
    started = time.process_time()
    result = work(*arguments)
    return result, time.process_time() - started


def start_up(entries, count):
    catalog = Catalog([as_tool(entries[n % len(entries)], f"_{n}") for n in range(count)])
    catalog.stubs()
    catalog.specs()
    return catalog


def report_scale(entries, queries, count=10_000):
    catalog, start = timed(start_up, entries, count)
    first, *rest = (timed(catalog.search, each["query"])[1] for each in queries)
    print(
        f"{count:,} tools, CPU time: start-up {start:.2f} s, first search {first:.2f} s, "
        f"later searches {statistics.median(rest) * 1000:.1f} ms (median), {max(rest) * 1000:.1f} ms (slowest)"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--hybrid", action="store_true", help="measure hybrid search too")
    options = parser.parse_args()
    sets = {path.stem: json.loads(path.read_bytes()) for path in sorted(options.folder.glob("*.json"))}
    if not sets:
        parser.error(f"{options.folder} holds no JSON file")
    largest = max(sets.values(), key=lambda data: len(data["tools"]))
    report_scale(largest["tools"], largest["queries"])
    for name, data in sets.items():
        searches = {"plain BM25": plain_bm25(data["tools"]), "keyword": ours(data["tools"], "keyword")}
        if options.hybrid:
            searches["hybrid"] = ours(data["tools"], "hybrid")
        for kind, search in searches.items():
            print(
                f"{name}, {len(data['tools']):,} tools, {kind}: recall@5 {recall(search, data['queries']):.3f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
