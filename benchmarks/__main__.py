"""Time each stage beside its peer: `python -m benchmarks [STAGE ...] [--size small]`."""

import argparse
import sys
import tempfile
from importlib import import_module
from pathlib import Path

STAGES = (
    "video",
    "audio",
    "text",
    "parcellation",
    "training",
    "rollout",
    "linear",
    "decoding",
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=f"any of {', '.join(STAGES)}")
    parser.add_argument("--size", choices=["small", "large"], help="both by default")
    parser.add_argument("--movie", type=Path, help="for `video`, in place of a synthetic one")
    arguments = parser.parse_args()
    print("| Stage | Peer | Ours, s | Peer, s | Speed-up | Ours, MB | Peer, MB | Agreement |")
    print("|---" * 8 + "|")
    disagreements = 0
    for stage in arguments.stages or STAGES:
        for size in [arguments.size] if arguments.size else ["small", "large"]:
            with tempfile.TemporaryDirectory() as scratch:
                given = {"film": arguments.movie} if stage == "video" else {}
                rows = import_module(f"benchmarks.{stage}").compare(size, Path(scratch), **given)
            for row in rows:
                ours, peer = row.ours, row.peer
                disagreements += not row.agrees
                print(
                    f"| {row.stage} | {row.peer_name} | {ours.seconds:.3g} | {peer.seconds:.4g} "
                    f"| {peer.seconds / ours.seconds:.3g}× "
                    f"| {ours.peak_mb:.0f} | {peer.peak_mb:.0f} "
                    f"| {row.agreement}{'' if row.agrees else ' (DIFFERS)'} |",
                    flush=True,
                )
    return 1 if disagreements else 0


if __name__ == "__main__":
    sys.exit(main())
