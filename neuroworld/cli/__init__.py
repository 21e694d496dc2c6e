"""The `neuroworld` command."""

import logging
import os
import sys
from collections.abc import Sequence

from neuroworld import packaged
from neuroworld.cli.parser import build_parser
from neuroworld.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    """Report a user's fault as one message; only a fault of ours gets a traceback."""
    options = build_parser().parse_args(arguments)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("neuroworld").setLevel(logging.INFO)
    try:
        if options.command == "run":
            # In place of this process, so that Ctrl-C and a scheduler's signals reach Snakemake.
            os.execv(sys.executable, packaged.command(options.config, *options.snakemake))
        if options.command == "init":
            packaged.init(options.layout, options.out)
        else:
            from neuroworld.cli.commands import COMMANDS  # loads torch, which `--help` must not

            COMMANDS[options.command](options)
    except (InputError, OSError) as error:
        print(f"neuroworld: {error}", file=sys.stderr)
        return 1
    print(f"Wrote {options.out}")
    return 0
