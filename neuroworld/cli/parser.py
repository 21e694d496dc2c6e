"""The command line's options."""

from argparse import REMAINDER, ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Any

from neuroworld import CACHE, __version__, packaged

Adder = Callable[..., object]


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "neuroworld", description="Forecast brain activity during movies with a latent world model."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str, more: str = "") -> ArgumentParser:
        return commands.add_parser(name, help=text, description=f"{text} {more}")

    add = command("init", "Write a commented config.").add_argument
    add("layout", nargs="?", default="demo", choices=packaged.configs(), help="default: demo")
    add("-o", "--out", type=Path, default="study.yaml", help="default: study.yaml")

    add = command(
        "run",
        "Run the workflow on a config.",
        "Targets: check, fetch, parcels, features, scores and all, the default. It uses every "
        "core unless --cores is given. --slurm names the packaged SLURM profile.",
    ).add_argument
    add("config", type=Path)
    add("snakemake", nargs=REMAINDER, metavar="...", help="targets, --slurm, Snakemake's options")

    forecast = command(
        "forecast",
        "Forecast a movie, with intervals.",
        "Values are in standard deviations of the subject's cleaned training data.",
    )
    _rollout_options(forecast, "forecast")
    forecast.add_argument("--level", type=float, default=0.9, help="of the intervals; default: 0.9")

    what_if = command(
        "what-if",
        "Show what an edit to the movie changes.",
        "The difference is the model's answer from the same seed, not an experiment.",
    )
    _rollout_options(what_if, "what-if")
    add = what_if.add_argument_group("edits, in seconds of film").add_argument
    many: dict[str, Any] = {"action": "append", "default": []}
    add("--remove", metavar="MODALITY", help="hold it at its training mean throughout", **many)
    add("--mute", nargs=2, type=float, metavar=("START", "END"), help="to that mean", **many)
    add("--swap", nargs=2, type=float, metavar=("START", "END"), help="for the start of --clip")
    add("--clip", type=Path, metavar="MOVIE")
    add("--clip-transcript", type=Path, metavar="FILE")
    _file_options(add, "--clip-features", "--clip-events")
    add("--only", metavar="MODALITY", help="limit --mute and --swap to it", **many)

    adapt = command("adapt", "Fit a new person, with the world model frozen.")
    _model_options(adapt)
    add = adapt.add_argument
    add("study", type=Path, help="a folder with runs.tsv and stimuli.tsv, as in the `table` layout")
    add("--subject", required=True, help="the new person's name in runs.tsv")
    add("--minutes", type=float, help="use only this much of their data")
    add("-o", "--out", type=Path, required=True, help="the new model folder")
    _waiver_options(add)

    submit = command("submit", "Write an Algonauts 2025 submission.")
    _model_options(submit)
    add = submit.add_argument
    add("root", type=Path, help="the Algonauts data set's folder")
    add("movies", choices=("friends-s7", "ood"))
    add("-o", "--out", type=Path, default="submission.zip", help="default: submission.zip")
    return parser


def _model_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, help="a folder like results/<dataset>/models/<split>/<model>/all/0")
    add("--device", choices=("auto", "cpu", "cuda"), default="auto")
    add("--cache", type=Path, default=CACHE, help=f"for features and transcripts; default: {CACHE}")


def _rollout_options(parser: ArgumentParser, out: str) -> None:
    _model_options(parser)
    add = parser.add_argument
    add("movie", type=Path, nargs="?", help="a video or sound file")
    add("--subject", help="default: the average person")
    add("--horizon", type=int, help="volumes to forecast; default: to the end of the movie")

    add = parser.add_argument_group("the stimulus").add_argument
    add("--transcript", type=Path, metavar="FILE", help="without one, the movie is transcribed")
    _file_options(add, "--features", "--events")
    _waiver_options(add)

    add = parser.add_argument_group("the seed: the training mean, or a raw scan").add_argument
    add("--prefix", type=Path, nargs="+", metavar="BOLD", help="a file, or a left and a right")
    add("--volumes", type=int, metavar="N", help="use only its first N volumes")
    add("--tr", type=float, metavar="SECONDS", help="when it has no JSON sidecar")
    add("--onset", type=float, metavar="SECONDS", help="when playback began in it; default: 0")
    for name in ("confounds", "censor", "mask"):
        add(f"--{name}", type=Path, metavar="FILE", help="as in runs.tsv")
    add("--space", help="when its file name does not say")

    add = parser.add_argument_group("outputs").add_argument
    add("-o", "--out", type=Path, default=out, help=f"a folder; default: {out}")
    add("--nifti", action="store_true", help="also write a .nii.gz")
    add("--cifti", action="store_true", help="also write a .dtseries.nii")
    add("--video", action="store_true", help="also write an .mp4 of the cortex beside the movie")


def _file_options(add: Adder, features: str, events: str) -> None:
    named = {"type": _named_file, "action": "append", "default": [], "metavar": "MODALITY=FILE"}
    add(features, help="a ready-made .npy stream, at the rate used in training", **named)
    add(events, help="an annotation table", **named)


def _waiver_options(add: Adder) -> None:
    text = "hold it at its training mean; may be repeated"
    add("--without", action="append", default=[], metavar="MODALITY", help=text)
    add("--whisper", metavar="CHECKPOINT", help="default: the study's, or openai/whisper-small")


def _named_file(text: str) -> tuple[str, Path]:
    name, _, file = text.partition("=")
    if not file:
        raise ArgumentTypeError(f"write MODALITY=FILE, not '{text}'")
    return name, Path(file)
