"""List the presets, with what each needs and takes."""

import argparse

from tcnjax import presets


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="print this preset's TOML instead")


def run(args: argparse.Namespace) -> None:
    texts = presets.texts()
    if args.name is not None:
        if args.name.lower() not in texts:
            raise ValueError(f"unknown preset {args.name!r}: use one of {', '.join(texts)}")
        print(texts[args.name.lower()], end="")
        return
    width = max(map(len, texts)) + 2
    for name, text in texts.items():
        print(name.ljust(width) + f"\n{'':{width}}".join(presets.description(text)))
