"""The commands that use a trained model. Each is a few calls of the Python interface."""

from argparse import Namespace

import neuroworld
from neuroworld.errors import InputError
from neuroworld.trained.forecast import Forecast
from neuroworld.trained.model import TrainedModel
from neuroworld.trained.movie import Movie
from neuroworld.trained.recording import Prefix


def forecast(options: Namespace) -> None:
    model, prefix = _model(options), _prefix(options)
    movie = _watch(model, options)
    result = model.forecast(movie, options.subject, prefix, options.horizon, options.level)
    _save(model, result, movie, options)


def what_if(options: Namespace) -> None:
    clip_given = any(
        (options.clip, options.clip_transcript, options.clip_features, options.clip_events)
    )
    if not (options.remove or options.mute or options.swap) or bool(options.swap) != clip_given:
        raise InputError("Name an edit: --remove, --mute, or --swap together with its --clip.")
    model, prefix = _model(options), _prefix(options)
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
    difference = model.what_if(movie, edited, options.subject, prefix, options.horizon)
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
    details |= {"tr_s": options.tr, "onset_s": options.onset}
    given = {name: value for name, value in details.items() if value is not None}
    if given and not options.prefix:
        raise InputError(
            f"--{next(iter(given)).removesuffix('_s')} describes a scan. Give --prefix."
        )
    return options.prefix and Prefix(options.prefix, **given)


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
