"""The `msf` command. Each subcommand parses, calls one function, and prints; heavy imports wait until then."""

import gc
import json
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import wraps
from types import FrameType
from typing import TYPE_CHECKING, Any

import click

from msf import decoders, pipeline
from msf.pipeline.system.allocator import collect_garbage_seldom
from msf.pipeline.system.errors import MsfError, UsageError, first_line, preview
from msf.pipeline.system.log import count, log, printable

if TYPE_CHECKING:
    from msf.decoders.commands.ablate import Ablation
    from msf.decoders.reports.page.tables import Table
    from msf.pipeline.store.status import Tally

FAILED, WRONG_USAGE, SOME_UNREADABLE = 1, 2, 3
SHOWN_FAULTS, SHOWN_ROWS = 100, 5
MERGE_SHARDS = "When all shards are done, rerun without --shard to merge."

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
option, argument = click.option, click.argument


def options(*decorators: Decorator) -> Decorator:
    def apply(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def output(metavar: str, **attributes: Any) -> Decorator:
    return options(
        option(
            "-o",
            "--output",
            metavar=metavar,
            required="default" not in attributes,
            help="Where to write.",
            **attributes,
        ),
        option("--overwrite", is_flag=True, help="Replace what is there."),
    )


def parse_settings(_: click.Context, __: click.Parameter, pairs: Sequence[str]) -> dict[str, Any]:
    import tomllib  # here, so that --help does without it

    settings = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise click.BadParameter(f'"{pair}" is not NAME=VALUE.')
        try:
            settings[name.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:  # a bare word
            settings[name.strip()] = text
    return settings


def parse_columns(_: click.Context, __: click.Parameter, pairs: Sequence[str]) -> dict[str, str]:
    parsed: dict[str, str] = {}
    for pair in pairs:
        role, equals, name = map(str.strip, pair.partition("="))
        if not equals:
            raise click.BadParameter(f'"{pair}" is not ROLE=NAME.')
        parsed[role] = f"{parsed[role]},{name}" if role in parsed else name
    return parsed


def with_columns(function: Callable[..., Any]) -> Callable[..., Any]:
    """Attaches --column to the arguments that name a table."""

    @wraps(function)
    def call(columns: dict[str, str], **arguments: Any) -> Any:
        if columns and "sources" in arguments:
            arguments["sources"] = [pipeline.Manifest(source, columns) for source in arguments["sources"]]
        elif columns:
            name = "store" if "run" in arguments and not arguments["manifest"] else "manifest"
            if not arguments[name]:
                raise UsageError("--column names the columns of --manifest, which is not given.")
            arguments[name] = pipeline.Manifest(arguments[name], columns)
        return function(**arguments)

    return call


device = option("--device", default="auto", help="auto, cpu, cuda, cuda:N or mps.")
precision = option("--precision", default="auto", help="Of the networks: auto, which is the fastest, or float32.")
workers = option("--workers", type=int, metavar="N", help="Worker processes; with --cluster, jobs.")
scaling = options(
    device,
    workers,
    option("--scheduler", metavar="ADDRESS", help="Use a running Dask cluster."),
    option("--cluster", metavar="FILE.toml", help="Start workers as Slurm, PBS, SGE or LSF jobs."),
    option("--shard", metavar="I/N", help="Do one share of the work, as job I of an array of N."),
)
max_failed = option(
    "--max-failed",
    type=click.FloatRange(0, 1),
    default=0,
    metavar="FRACTION",
    help="Unreadable share up to which the status is 0.",
)
networks = options(
    option("--preset", help="default, fast, accurate or paper. Without it, a store keeps its recipes."),
    option(
        "--streams",
        metavar="A,B",
        help="rgb, flow_x, flow_y, video, spectrogram, sound, or NAME=NETWORK. Default: the store's, or the preset's.",
    ),
    option("--flow", metavar="METHOD", help="dis, dis-shared, farneback, tvl1, or on a GPU tvl1-torch or raft."),
    option("--backbone", metavar="NAME", help="For rgb: a name of timm, torchvision or the hub, or a folder."),
    option("--weights", metavar="FILE", help="The backbone's weights, as a local .safetensors file."),
    option("--flow-backbone", metavar="NAME", help="The backbone for flow."),
    option("--flow-weights", metavar="FILE", help="Its weights, as a local file."),
)
settings = option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    callback=parse_settings,
    help="A setting, as the manual lists them; repeatable.",
)
columns = option(
    "--column",
    "columns",
    multiple=True,
    metavar="ROLE=NAME",
    callback=parse_columns,
    help="Which column of a table is its path, label, group, split, start, end and so on; repeatable. "
    "Of a folder: label= or group=folder, if its subfolders are no classes.",
)
manifest = options(
    option(
        "--manifest", metavar="CSV", help="Take clips, labels, groups and splits from this table or annotation file."
    ),
    columns,
    with_columns,
)
describe = option("--describe", metavar="CSV", help="Words for each class, in the columns label and text.")
media = option("--source", metavar="DIR", help="Where the media are now, for the report's pictures.")
epochs = option("--epochs", type=int, metavar="N", help="Run exactly N epochs.")
learning = options(
    epochs,
    settings,
    manifest,
    option("--refit", is_flag=True, help="End by training on every clip."),
    option("--keep-case", is_flag=True, help="Labels that differ only by case are different classes."),
    media,
)
sliding = options(
    option("--timeline", is_flag=True, help="Slide over whole recordings."),
    option("--window", type=float, metavar="SECONDS", help="Default: as long as the training clips."),
    option("--stride", type=float, metavar="SECONDS", help="Default: a fifth of the window."),
    option("--min-confidence", type=float, default=0, metavar="P", help="Give no label below this probability."),
)

boxes = options(
    option("--detections", metavar="PATH", help="A table of boxes or a YOLO folder, in place of det/det.txt."),
    option("--truth", metavar="FILE", help="Ground truth, in place of gt/gt.txt."),
    option("--detections-as", metavar="A,B", help="xywh, xyxy or cxcywh; from0 or from1; everyN; one-class."),
    option("--truth-as", metavar="A,B", help="The same for the ground truth. Default: worked out from each file."),
    option("--fps", type=float, help="The frame rate, where the sequence does not tell it."),
)
gate_learning = options(
    option("--sequences", metavar="A,B", help="Default: all that have ground truth."), epochs, settings
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="multistream-fusion", message="msf %(version)s")
def msf() -> None:
    """From footage to labels and scores you can trust. Start with `msf demo`."""


@msf.command()
@output("DIR", default="msf-demo")
def demo(output: str, overwrite: bool) -> None:
    """Run the whole job on a small synthetic data set."""
    result = decoders.demo(output, overwrite=overwrite)
    show_ablation(result.ablation)
    rows = result.predictions.rows
    right = sum(f"/{row['label']}/" in row["path"] for row in rows)
    say(f"Predicted {right} of {count(len(rows), 'new synthetic clip')} right: {result.predictions.files[0]}")
    found = ", ".join(f"{row['label']} {row['start_s']:.1f}-{row['end_s']:.1f} s" for row in result.bouts.rows)
    true = ", ".join(f"{bout.label} {bout.start_s:.1f}-{bout.end_s:.1f} s" for bout in result.true_bouts)
    say(f"\nBouts in a new synthetic recording: {result.bouts.files[0]}\n  predicted: {found}\n  true:      {true}")
    say(
        "\nFor your own recordings, with a sheet of start and end times:\n  msf extract SHEET.csv -o store --recordings"
    )
    say("For your own videos, in one folder a class:\n  msf extract VIDEOS -o store && msf ablate store -o ablation")


@msf.command()
@argument("source")
@output("STORE")
@networks
@option("--size", type=int, metavar="PIXELS", help="The side of a picture network's input. Default: its own.")
@option("--sampling", metavar="MODE", help="spread, first or rate.")
@option("--steps", type=int, metavar="N", help="Steps a clip, for spread and first.")
@option("--recordings", is_flag=True, help="Store each file whole, to label every moment; rows are labels on it.")
@option("--rate", type=float, metavar="HZ", help="Steps a second. Default for recordings: what the events need.")
@option("--folder-fps", type=float, metavar="FPS", help="The frame rate of folders of frames. Default: 25.")
@option("--region", metavar="X,Y,W,H", help="Use only this part of the picture, in pixels from its top left.")
@option("--band", metavar="LOW,HIGH", help="The spectrogram's band, in Hz. Default: 50,16000, or wider for ultrasound.")
@option(
    "--sound-step", type=float, metavar="SECONDS", help="The spectrogram's step. Default: 0.02, less for ultrasound."
)
@option("--preprocessing", type=int, metavar="VERSION", help="An earlier version, for a run that was trained on it.")
@option("--views", metavar="mirror", help="Also cache mirrored clips, which training then uses.")
@option("--background", metavar="LABEL", help="Make a class of the gaps between a manifest's segments.")
@option("--root", metavar="DIR", help="What the paths of a manifest or list are relative to.")
@columns
@option(
    "--decode-timeout", type=float, default=60, metavar="SECONDS", help="Give up on a file that is stuck this long."
)
@max_failed
@scaling
@precision
def extract(max_failed: float, **arguments: Any) -> None:
    """Compute and cache the features of SOURCE.

    SOURCE is a folder of class folders, a folder or file without labels, a manifest, an annotation file or a
    folder with some, a published list, or a folder of .npy or .npz features. A rerun does only what is new.
    """
    result = pipeline.extract(**arguments)
    held = count(result.clips, result.unit)
    say(f"{held} in {arguments['output']} ({result.computed:,} new, {result.seconds:.1f} s).")
    end_with_faults(result, max_failed)


@msf.command("fetch-weights")
@networks
def fetch_weights(**arguments: Any) -> None:
    """Download pretrained weights, for nodes without a network."""
    say(f"Ready for use offline: {', '.join(pipeline.fetch_weights(**arguments))}.")


@msf.command()
@argument("store")
@option("--json", "as_json", is_flag=True, help="Print JSON.")
def inspect(store: str, as_json: bool) -> None:
    """Show what a store holds, and verify its shards."""
    summary = pipeline.inspect(store)
    show_facts(summary, as_json=as_json)
    if summary.damaged_shards:
        raise MsfError(f"{count(len(summary.damaged_shards), 'damaged shard')}; `msf extract` redoes only their clips.")


@msf.command()
@device
@precision
@option("--json", "as_json", is_flag=True, help="Print JSON.")
def doctor(as_json: bool, **arguments: Any) -> None:
    """Report this machine, and check and time the networks and flow methods on it."""
    diagnosis = pipeline.doctor(**arguments)
    show_facts(diagnosis, as_json=as_json)
    if diagnosis.failed:
        raise MsfError(f"{count(len(diagnosis.failed), 'check')} failed: {preview(diagnosis.failed)}.")


@msf.command("remove-source")
@argument("store")
@argument("source")
def remove_source(store: str, source: str) -> None:
    """Take one source's clips and labels out of a store. Its features stay, and no media are touched."""
    say(f"Removed {count(pipeline.remove_source(store, source), 'row')} of {source} from {store}.")


@msf.command()
@argument("store")
@output("DIR")
def export(**arguments: Any) -> None:
    """Write each clip's features as an .npz file."""
    say(f"Wrote {count(len(pipeline.export(**arguments)), 'file')} under {arguments['output']}.")


@msf.command()
@argument("store")
@option("--labels", required=True, metavar="CSV", help="The manifest that keeps the labels; a new one, or your own.")
@option("--port", type=int, metavar="N", help="On 127.0.0.1. Default: 8741, or any if that is in use.")
@option("--manifest", metavar="FILE", help="The labels that a new CSV starts with. Default: the store's.")
@columns
@option("--describe", metavar="CSV", help="Classes in words, with columns label and text, for the first guesses.")
@option("--source", metavar="DIR", help="Where the media are now.")
@option("-o", "--output", metavar="RUN", help="Where the page's button trains. Default: beside the labels.")
def review(columns: dict[str, str], **arguments: Any) -> None:
    """Label clips or recordings in a browser, with a model that learns as you go."""
    if columns:
        name = "manifest" if arguments["manifest"] else "labels"
        arguments[name] = pipeline.Manifest(arguments[name], columns)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)  # each edit is on disk when it is confirmed, so nothing is left to finish
    with decoders.review(**arguments) as server:
        say(server.url)
        log.info("Open that address in a browser. Every edit is saved at once, and Ctrl-C stops the server.")
        server.wait()


@msf.command()
@argument("store")
@argument("text", required=False)
@output("HITS.csv", default=None)
@option("--like", metavar="FILE[@START-END]", help="Search by an example, in place of TEXT. Times are in seconds.")
@option("-n", "--number", type=int, default=20, metavar="N", help="How many hits. Default: 20.")
@option("--streams", metavar="A,B", help="Default: all in the store.")
@device
def search(**arguments: Any) -> None:
    """Find clips, or moments of recordings, by words or by an example."""
    rows = decoders.search(**arguments)
    for row in rows[: SHOWN_ROWS if arguments["output"] else None]:
        say(f"{row['score']:6.2f}  {place_of(row)}")
    if arguments["output"]:
        say(f"Wrote {count(len(rows), 'hit')} to {arguments['output']}.")


@msf.command()
@argument("store")
@output("NEXT.csv")
@manifest
@option("-n", "--number", type=int, default=20, metavar="N", help="How many clips or stretches. Default: 20.")
@describe
@option("--streams", metavar="A,B", help="Default: all in the store.")
def suggest(**arguments: Any) -> None:
    """List what is most worth labelling next, and the labels that look wrong."""
    result = decoders.suggest(**arguments)
    if result.score:
        say(result.score.describe())
    if result.doubted:
        say(f"Labels worth a second look: {result.files[1]}")
    for row in [row for row in result.doubted if row.get("likely_wrong", True)][:SHOWN_ROWS]:
        given = f", not {row['label']}" if "label" in row else ""
        say(f"  {place_of(row)} looks like {row['guess'] or 'nothing'}{given}")
    if result.rows:
        say(f"Wrote {count(len(result.rows), 'row')} to {result.files[0]}. Fill in the labels, and keep every column.")
    else:
        say("Nothing is left to label.")


@msf.command("train-decoder")
@argument("store")
@output("RUN")
@option(
    "--decoder",
    metavar="NAME",
    help="anchored (the default), single, separate, combined, stochastic, bilinear, linear or ridge; for sound, "
    "shaped-cnn (the default) or square-cnn; for recordings, conv-lstm (the default), ms-tcn "
    "or any of these but anchored.",
)
@option("--streams", metavar="A,B", help="Default: all in the store.")
@option("--seed", type=int, default=0, metavar="N", help="Of the model; the split stays the same.")
@option("--test-list", metavar="LIST", help="An official list of test clips: a file, folder or pattern.")
@describe
@option("--unlabelled", is_flag=True, help="Also learn from the clips without a label, as --describe does.")
@learning
@device
def train_decoder(**arguments: Any) -> None:
    """Train one decoder, and score it on held-out groups."""
    run = decoders.train_decoder(**arguments)
    show_scores(run.metrics)
    say(f"Report: {run.path / 'report.html'}")


@msf.command()
@argument("stores", nargs=-1, required=True)
@output("DIR")
@option("--grid", metavar="FILE.toml", help="The values to try of any setting.")
@option(
    "--decoder",
    multiple=True,
    metavar="A,B",
    help="Default: the paper's four, linear, ridge and anchored; for sound, linear, ridge and the CNNs.",
)
@option("--streams", multiple=True, metavar="A,B", help="A subset of streams to try; repeatable.")
@option("--seed", type=int, multiple=True, metavar="N", help="Repeatable.")
@option("--folds", type=int, metavar="N", help="Where no split is given. Default: 5.")
@option("--test-list", multiple=True, metavar="LIST", help="Official lists of test clips; repeatable.")
@learning
@scaling
def ablate(decoder: tuple[str, ...], **arguments: Any) -> None:
    """Compare decoders, streams, settings and stores."""
    show_ablation(decoders.ablate(decoder=",".join(decoder), **arguments))


@msf.command()
@argument("run")
@argument("store")
@output("DIR")
@option("--test-list", metavar="LIST", help="Score only the clips of this list.")
@manifest
@media
@sliding
@option("--background", metavar="LABEL", help="With --timeline: the class of unlabelled time.")
@device
def evaluate(**arguments: Any) -> None:
    """Score a run on other labelled data.

    STORE may also be labelled media: class folders, a manifest or annotation files.
    """
    show_scores(decoders.evaluate(**arguments))
    say(f"Report: {arguments['output']}/report.html")


@msf.command()
@argument("run")
@argument("sources", nargs=-1, required=True)
@output("OUT.csv", default=None)
@option("--live", is_flag=True, help="SOURCE is a camera's number, a URL, or - for a pipe; print JSON lines.")
@option("--every-label", is_flag=True, help="With --live: print every label, and not only the changes.")
@option("--give-up", type=float, metavar="SECONDS", help="With --live: reconnect for this long. Default: for ever.")
@option("--fps", type=float, help="With --live: the frame rate, in place of the source's own times.")
@option("--probabilities", is_flag=True, help="Add a column for each class.")
@option("--tracks", metavar="FILE", help="Label each individual of this MOTChallenge file, in one video.")
@option("--video", metavar="OUT.mp4", help="Also draw the bouts' labels, with each individual's box and id.")
@option("--bins", type=float, metavar="SECONDS", help="Also summarise the bouts in bins of time.")
@option("--annotations", metavar="A,B", help="Also write the bouts for boris, raven, audacity or elan.")
@sliding
@max_failed
@device
@precision
@workers
@columns
@with_columns
def predict(max_failed: float, live: bool, **arguments: Any) -> None:
    """Label files, folders, a store, or a live source."""
    of_live = {name: arguments.pop(name) for name in ("every_label", "give_up", "fps")}
    if live:
        return predict_live(of_live, arguments)
    refuse_given(of_live, "goes with --live")
    if arguments["output"] is None:
        raise UsageError("name the CSV to write with -o.")
    result = decoders.predict(**arguments)
    if result.files:
        say(f"Wrote {count(len(result.rows), 'row')}: {preview(map(str, result.files), limit=8)}")
    end_with_faults(result, max_failed)


def predict_live(of_live: dict[str, Any], arguments: dict[str, Any]) -> None:
    shared = {
        name: arguments.pop(name) for name in ("run", "window", "stride", "min_confidence", "device", "precision")
    }
    (source, *others), _ = arguments.pop("sources"), arguments.pop("probabilities")  # every line has those
    if others:
        raise UsageError("--live takes one source.")
    refuse_given(arguments, "does not go with --live, which prints its lines; `> FILE` keeps them")
    for label in decoders.predict_live(source=source, **shared, **of_live):
        click.echo(json.dumps(label))


def refuse_given(arguments: dict[str, Any], why: str) -> None:
    if given := [name for name, value in arguments.items() if value]:
        raise UsageError(f"--{given[0].replace('_', '-')} {why}.")


@msf.command()
@argument("run")
@argument("sources", nargs=-1)
@output("DIR")
@option("--classes", "--class", multiple=True, metavar="A,B", help="The classes to show. Default: the first 20.")
@option("--method", default="SRAE", help="Whose x-features to show: SRAE (the default), NN, SAE, Lasso or CAE.")
@option("--baselines", is_flag=True, help="Also fit the other methods, for the table.")
@option("--parts", metavar="CSV", help="Part locations, for locality. Default: parts.csv beside the media.")
@option("--seed", type=int, default=0, metavar="N")
@settings
@option("--store", metavar="STORE", help="Where the run's store is now.")
@media
def explain(**arguments: Any) -> None:
    """Explain a run's classes by a few concepts, with heatmaps.

    SOURCES are new clips to explain too.
    """
    from msf.decoders.reports.explanation import measures_table

    result = decoders.explain(**arguments)
    show_table(measures_table(result.metrics["table"]))
    say(f"Report: {result.path / 'report.html'}")


@msf.command("shape-filters")
@argument("store")
@output("DIR")
@option("--stream", metavar="NAME", help="Default: spectrogram, or else the first. rgb and flow are read as pixels.")
@option("--layers", type=int, default=4, metavar="N", help="Default: 4.")
@option("--taps", type=int, default=9, metavar="N", help="Of each layer. Default: 9.")
@option("--pool", type=int, default=2, metavar="N", help="The pooling after each layer; 1 is none. Default: 2.")
@media
def shape_filters(**arguments: Any) -> None:
    """Learn the shapes of convolution filters, without labels."""
    from msf.decoders.reports.shapes import shapes_table

    shapes = decoders.shape_filters(**arguments)
    show_table(shapes_table(shapes))
    say(f"Report: {shapes.path / 'report.html'}")


@msf.group()
def track() -> None:
    """Follow many objects through a video.

    A SEQUENCE is a MOTChallenge folder, with img1/ or a video or neither; or a video, with --detections.
    """


@track.command("extract")
@argument("sequences", nargs=-1, required=True)
@output("STORE")
@boxes
@option("--preset", default="default", help="default, or paper for the talk's pooled ResNet-50.")
@option("--backbone", metavar="NAME", help="A timm or torchvision name.")
@option("--weights", metavar="FILE", help="The backbone's weights, as a local .safetensors file.")
@scaling
def track_extract(**arguments: Any) -> None:
    """Cache the features of detected and true boxes, for sequences or a folder of them."""
    result = pipeline.extract_sequences(**arguments)
    new = count(result.computed, "new crop")
    say(f"{count(result.clips, 'sequence')} in {arguments['output']} ({new}, {result.seconds:.1f} s).")
    end_with_faults(result, 0)


@track.command("run")
@argument("sequence")
@output("OUT.txt")
@option("--store", metavar="STORE", help="Read features from here, and keep new ones here.")
@option("--gate", metavar="RUN", help="Use a trained gate. Default: least squares and a Kalman filter.")
@boxes
@option("--detector", metavar="NAME", help="background, for a fixed camera, or a model of transformers. Default: DETR.")
@option("--detect", metavar="A,B", help="What to look for, if there are no detections. Default: person.")
@option("--detect-every", type=int, metavar="N", help="Look at every Nth frame. Default: five a second.")
@option("--detect-size", type=int, metavar="PX", help="The shorter side of the frames that the detector sees.")
@option("--video", metavar="OUT.mp4", help="Also draw boxes, ids and trails.")
@settings
@device
@workers
def track_run(**arguments: Any) -> None:
    """Write a sequence's tracks as MOTChallenge text."""
    result = decoders.track(**arguments)
    tracks, speed = count(len(set(result.tracks.ids.tolist())), "track"), result.frames / result.seconds
    say(f"{tracks} over {count(result.frames, 'frame')} ({speed:,.1f} frames/s): {arguments['output']}")
    if result.scores:
        say(
            ", ".join(
                f"{name} {100 * v:.1f}" if type(v) is float else f"{name} {v:,}" for name, v in result.scores.items()
            )
        )


@track.command("train")
@argument("store")
@output("RUN")
@option("--cue", default="appearance", help="appearance, motion or joint.")
@option("--cell", help="bilinear, concat or plain. Default: bilinear, and plain for motion.")
@option("--seed", type=int, default=0, metavar="N")
@gate_learning
@device
def track_train(**arguments: Any) -> None:
    """Train a gate on the store's ground truth."""
    run = decoders.train_gate(**arguments)
    tracks = count(run.metrics["test_identities"], "true track")
    say(f"Test accuracy {100 * run.metrics['accuracy']:.1f} %, on episodes of {tracks} that training never met.")
    say(f"Report: {run.path / 'report.html'}")


@track.command("ablate")
@argument("store")
@output("DIR")
@option("--cue", metavar="A,B", help="Among appearance, motion and joint. Default: all.")
@option("--tables", metavar="A,B", help="What to vary, among cell, state and n_max. Default: all.")
@option("--seed", type=int, multiple=True, metavar="N", help="Repeatable. Default: three for the cell table, else one.")
@gate_learning
@scaling
def track_ablate(**arguments: Any) -> None:
    """Compare the gates, on sequences that they never saw."""
    from msf.decoders.reports.gates import scores_table, verdict

    result = decoders.ablate_gates(**arguments)
    if not result.comparison:
        say(f"Trained {count(result.trained, 'trial')}. {MERGE_SHARDS}")
        return
    for family in filter(result.comparison.family, ("appearance", "motion")):
        show_table(scores_table(result.comparison, family))
        say(verdict(result.comparison, family) + "\n")
    say(f"Report: {result.path / 'report.html'}")


def say(text: str) -> None:
    click.echo(printable(text))


def show_facts(facts: Any, *, as_json: bool) -> None:
    """Of a dataclass that can describe itself."""
    if as_json:
        click.echo(json.dumps(asdict(facts), indent=2))
    else:
        say(facts.describe())


def place_of(row: dict[str, Any]) -> str:
    """As --like takes it."""
    track = f"#{row['track']}" if "track" in row else ""
    has_times = row.get("start_s") is not None or row.get("end_s") is not None
    return f"{row['path']}{track}" + f"@{row.get('start_s') or 0}-{row.get('end_s') or ''}" * has_times


def show_table(table: Table) -> None:
    lines = [table.columns, *table.rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, widths, table.numeric, strict=True)
        say("  ".join(text.rjust(width) if numeric else text.ljust(width) for text, width, numeric in cells).rstrip())


def show_scores(metrics: dict[str, Any], title: str = "Test") -> None:
    if metrics["accuracy"] is None:
        say("There is no held-out score.")
        return
    names = {
        "map": "mAP",
        "accuracy": "accuracy",
        "balanced_accuracy": "balanced",
        "macro_f1": "macro-F1",
        "segment_f1": "segment F1",
    }
    if "segment_f1_interval" in metrics:  # the headline for recordings
        names = {"segment_f1": "segment F1", "accuracy": "accuracy over time"}
    scores = [f"{name} {100 * metrics[key]:.1f} %" for key, name in names.items() if key in metrics]
    if bounds := metrics.get("segment_f1_interval", metrics.get("interval")):
        scores[0] += " (95 %: {:.1f} to {:.1f})".format(*(100 * bound for bound in bounds))
    clips = f", on {count(metrics['test_clips'], 'clip')}" if "test_clips" in metrics else ""
    chance = f"; chance is {100 * metrics['chance']:.1f} %" if "chance" in metrics else ""
    title = "Not held out:" if "test_clips_from_pretraining" in metrics else title
    say(f"{title} {', '.join(scores)}{clips}{chance}.")


def show_ablation(result: Ablation) -> None:
    from msf.decoders.reports.comparison import chosen_label, comparison_table, store_table
    from msf.decoders.reports.recordings.comparison import recording_table
    from msf.decoders.segmentation.comparison import RecordingComparison

    if not result.best:
        say(f"Trained {count(result.trained, 'trial')}. {MERGE_SHARDS}")
        return
    if isinstance(result.comparison, RecordingComparison):
        show_table(recording_table(result.comparison, brief=True))
    elif comparison := result.comparison:
        label = chosen_label(comparison, result.best.metrics["test_clips"])
        show_table(comparison_table(comparison, label, brief=True))
        if (stores := store_table(comparison)).rows:
            say("")
            show_table(stores)
    say(f"\nThe model to use is {result.best.path}.")
    show_scores(result.best.metrics, "Its test")
    say(f"Report: {result.path / 'report.html'}")


def end_with_faults(result: Tally, max_failed: float) -> None:
    for kind, faults in (("Partly decoded", result.partial), ("Failed", result.failed)):
        for fault in faults[:SHOWN_FAULTS]:
            log.info(f"{kind}: {fault.path}: {fault.reason}")
        if len(faults) > SHOWN_FAULTS:
            log.info(f"{kind}: {len(faults) - SHOWN_FAULTS:,} more; `msf inspect --json` lists those of a store.")
    if len(result.failed) > max_failed * (result.clips + len(result.failed)):
        rest = "none is left" if result.is_all_failed else "the rest is usable"
        log.warning(f"{count(len(result.failed), 'clip')} could not be read; {rest}.")
        sys.exit(SOME_UNREADABLE)


class Stopped(BaseException):
    """Ctrl-C or a batch system's SIGTERM. As it unwinds, finished work is written and workers are stopped."""


def stop(number: int, _: FrameType | None) -> None:
    signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once
    raise Stopped(number)


def stop_again(unraisable: sys.UnraisableHookArgs) -> None:
    """Python drops what a finaliser raises, so a signal that arrives during one is sent once more."""
    if not isinstance(unraisable.exc_value, Stopped):
        sys.__unraisablehook__(unraisable)
        return
    (number,) = unraisable.exc_value.args
    signal.signal(number, stop)
    threading.Timer(0.05, signal.pthread_kill, (threading.get_ident(), number)).start()


def main() -> None:
    collect_garbage_seldom()
    sys.unraisablehook = stop_again
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    try:
        msf()
    except Stopped as stopped:
        click.echo("\nStopped. Finished work is kept; the same command goes on from there.", err=True)
        sys.exit(128 + stopped.args[0])
    except (MsfError, OSError) as error:
        place = f"{error.filename}: " if isinstance(error, OSError) and error.filename else ""
        click.echo(printable(f"Error: {place}{error if isinstance(error, MsfError) else first_line(error)}"), err=True)
        sys.exit(WRONG_USAGE if isinstance(error, UsageError) else FAILED)
    finally:
        if "triton" not in sys.modules:  # which preparing a network imports, and which would list its objects as leaks
            gc.freeze()  # Python would search all of torch for garbage on its way out


if __name__ == "__main__":
    main()
