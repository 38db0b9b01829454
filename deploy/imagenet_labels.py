#!/usr/bin/env python3
"""Writes the names of ImageNet's 1,000 classes, one a line, for the classifiers of zoo.py."""

import argparse
import json
from pathlib import Path

from zoo import download, write_whole

# timm's own configurations have no names. This one, under Apache-2.0, has the same classes in the same order.
CONFIGURATION = (
    "microsoft/resnet-50",
    "config.json",
    "a1be0f56d516d0b55f9844ce0fbfe5fb359195cba6c6c102d41ae6c202c84d5e",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    output = parser.parse_args().output
    synonyms = json.loads(download(*CONFIGURATION))["id2label"]
    names = [synonyms[str(index)].split(",")[0] for index in range(len(synonyms))]
    write_whole(output, "".join(f"{name}\n" for name in names).encode())


if __name__ == "__main__":
    main()
