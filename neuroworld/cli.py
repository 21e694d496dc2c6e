"""The `neuroworld` command. Each subcommand is a few calls of the Python interface."""

from __future__ import annotations

import logging
import os
import sys
from argparse import REMAINDER, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import neuroworld
from neuroworld import AFTER_S, CACHE, __version__, packaged
from neuroworld.errors import InputError

if TYPE_CHECKING:  # they load torch, which `--help` must not
    from neuroworld.trained.forecast import Forecast
    from neuroworld.trained.model import TrainedModel
    from neuroworld.trained.movie import Movie
    from neuroworld.trained.recording import Prefix

PICTURES = {"cifti": ".dtseries.nii", "video": ".mp4", "nifti": ".nii.gz"}  # by their options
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
        "core unless --cores is given. --slurm names the packaged SLURM profile, and --details "
        "shows Snakemake's own output in place of the progress by stage.",
    ).add_argument
    add("config", type=Path)
    add("snakemake", nargs=REMAINDER, metavar="...", help="targets and options")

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
        "The difference is the model's answer from the same origin, not an experiment.",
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
    add("study", type=Path, help="a study's folder, in any layout, or its config")
    add("--subject", required=True, help="the new person's name in it")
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
    add("--horizon", type=int, help="volumes to forecast; default: all, until --after ends")
    text = f"run on past the movie's end, with the stimulus at its mean; default: {AFTER_S:g}"
    add("--after", type=float, default=AFTER_S, metavar="SECONDS", help=text)

    add = parser.add_argument_group("the stimulus").add_argument
    add("--transcript", type=Path, metavar="FILE", help="without one, the movie is transcribed")
    _file_options(add, "--features", "--events")
    _waiver_options(add)

    add = parser.add_argument_group("the origin: the training mean, or a raw scan").add_argument
    add("--prefix", type=Path, nargs="+", metavar="BOLD", help="a file, or a left and a right")
    add("--volumes", type=int, metavar="N", help="use only its first N volumes")
    add("--tr", type=float, metavar="SECONDS", help="when it has no JSON sidecar")
    add("--onset", type=float, metavar="SECONDS", help="when playback began in it; default: 0")
    add("--slice-time", type=float, metavar="SECONDS", help="as the config's `slice_time_s`")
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


def run(options: Namespace) -> None:
    """In place of this process, so that Ctrl-C and a scheduler's signals reach Snakemake."""
    words = [word for word in options.snakemake if word != "--details"]
    command = packaged.command(options.config, *words)
    if words == options.snakemake:
        command[command.index("snakemake")] = "neuroworld.jobs.terminal"
    os.execv(sys.executable, command)


def forecast(options: Namespace) -> None:
    model, prefix = _model(options), _prefix(options)
    _claim(model, options, "forecast")
    movie = _watch(model, options)
    result = model.forecast(
        movie, options.subject, prefix, options.horizon, options.level, options.after
    )
    _save(model, result, movie, options)


def what_if(options: Namespace) -> None:
    clip_given = any(
        (options.clip, options.clip_transcript, options.clip_features, options.clip_events)
    )
    if not (options.remove or options.mute or options.swap) or bool(options.swap) != clip_given:
        raise InputError("Name an edit: --remove, --mute, or --swap together with its --clip.")
    model, prefix = _model(options), _prefix(options)
    _claim(model, options, "difference", ".png")
    movie = _watch(model, options)
    edited = movie.without(*options.remove)
    if options.swap:
        unused = [name for name in movie.streams if name not in (options.only or movie.streams)]
        clip = model.watch(
            options.clip,
            transcript=options.clip_transcript,
            features=dict(options.clip_features),
            events=dict(options.clip_events),
            without=[*options.without, *options.remove, *unused],
            whisper=options.whisper,
        )
        edited = edited.swapped(options.swap[0], options.swap[1], clip, *options.only)
    for start_s, end_s in options.mute:
        edited = edited.muted(start_s, end_s, *options.only)
    difference = model.what_if(
        movie, edited, options.subject, prefix, options.horizon, options.after
    )
    _save(model, difference, movie, options)
    model.save_figure(difference, options.out / "difference.png")


def adapt(options: Namespace) -> None:
    _model(options).adapt(
        options.study,
        options.subject,
        options.out,
        minutes=options.minutes,
        without=options.without,
        whisper=options.whisper,
    )


def submit(options: Namespace) -> None:
    _model(options).submit(options.root, options.movies, options.out)


COMMANDS = {"forecast": forecast, "what-if": what_if, "adapt": adapt, "submit": submit}


def _model(options: Namespace) -> TrainedModel:
    return neuroworld.load(options.model, options.device, options.cache)


def _prefix(options: Namespace) -> Prefix | None:
    details = {
        name: getattr(options, name) for name in ("volumes", "confounds", "censor", "mask", "space")
    }
    details |= {"tr_s": options.tr, "onset_s": options.onset, "slice_time_s": options.slice_time}
    given = {name: value for name, value in details.items() if value is not None}
    if given and not options.prefix:
        option = next(iter(given)).removesuffix("_s").replace("_", "-")
        raise InputError(f"--{option} describes a scan. Give --prefix.")
    return options.prefix and neuroworld.Prefix(options.prefix, **given)


def _claim(model: TrainedModel, options: Namespace, kind: str, *pictures: str) -> None:
    """Refuse, before any work, an output that would replace something of the user's."""
    from neuroworld.trained.forecast import claim_folder

    def paths(value: Any) -> list[Path]:
        if isinstance(value, list | tuple):
            return [path for item in value for path in paths(item)]
        return [value] if isinstance(value, Path) else []

    given = [value for name, value in vars(options).items() if name not in ("out", "cache")]
    asked = [suffix for name, suffix in PICTURES.items() if getattr(options, name)]
    claim_folder(options.out, kind, [*asked, *pictures], [*model.files, *paths(given)])


def _watch(model: TrainedModel, options: Namespace) -> Movie:
    model.index_of(options.subject)  # a misspelt name should not wait for the features
    return model.watch(
        options.movie,
        transcript=options.transcript,
        features=dict(options.features),
        events=dict(options.events),
        without=options.without,
        whisper=options.whisper,
    )


def _save(model: TrainedModel, result: Forecast, movie: Movie, options: Namespace) -> None:
    result.save(options.out)
    about = result.about
    print(f"Values are in {about['units']}. The model was trained on {about['data']} data.")
    stem = options.out / about["kind"]
    if options.cifti:
        model.save_cifti(result, f"{stem}.dtseries.nii")
    if options.video:
        model.save_video(result, movie, f"{stem}.mp4")
    if options.nifti:
        model.save_nifti(result, f"{stem}.nii.gz")


def main(arguments: Sequence[str] | None = None) -> int:
    """Report a user's fault as one message; only a fault of ours gets a traceback."""
    options = build_parser().parse_args(arguments)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("neuroworld").setLevel(logging.INFO)
    try:
        if options.command == "run":
            run(options)
        if options.command == "init":
            packaged.init(options.layout, options.out)
        else:
            COMMANDS[options.command](options)
    except (InputError, OSError) as error:
        print(f"neuroworld: {error}", file=sys.stderr)
        return 1
    print(f"Wrote {options.out}")
    return 0
