"""`streamod report`: replay files into one page of charts."""

import json
import os
import shlex
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, cast, get_args

import click

from streamod.cli import messages
from streamod.cli.messages import log
from streamod.cli.options import names_in, settings_command
from streamod.errors import StreamodError, UsageError
from streamod.settings import declared
from streamod.settings.detection import Detection, Method
from streamod.settings.load import Loaded
from streamod.settings.prometheus import Prometheus
from streamod.settings.reading import Reading
from streamod.words import counted, duration, shown
from streamod_adapters.stdio.stream import stderr, stdout

if TYPE_CHECKING:
    from streamod.report.run import Run

_JUDGING = names_in(Reading, Detection) - {"top"}
# The other settings of `run` are taken too, so that its command line can be tried as it stands.
_USED = set(declared())
_IDLE = _USED - _JUDGING - names_in(Prometheus) - {"log_format", "log_level"}


@settings_command(_USED, name="report")
@click.argument("files", metavar="[FILE]...", nargs=-1)
@click.option(
    "-o",
    "--output",
    default="report.html",
    metavar="FILE",
    help="The page to write.  [default: report.html]",
)
@click.option(
    "--label",
    metavar="FIELD",
    help="Keep this field from the detector, and grade the results by it.",
)
@click.option(
    "--compare", metavar="A,B", help="Put these methods side by side: auto, fnod, inflof, lof."
)
def command(
    loaded: Loaded, files: tuple[str, ...], output: str, label: str | None, compare: str | None
) -> None:
    """Replay files, or Prometheus' history, into one page of charts.

    FILE may be - for standard input. It takes the settings of `run` and finds the same incidents,
    but sends no alert, serves no metrics and leaves saved state alone. The page needs no network.
    """
    methods = _methods(compare)

    from streamod.cli.replay import report_input
    from streamod.cli.tally import Tally
    from streamod.report.study import Study

    # Files come first, so that they can be tried with a daemon's settings.
    settings = replace(loaded.settings, **asdict(Prometheus())) if files else loaded.settings
    tally = Tally()
    batches = report_input(files, settings)
    _check_output(Path(output), files)
    idle_names = _IDLE | names_in(Prometheus) if files else _IDLE
    if idle := [declared()[name].flag for name in loaded.origins if name in idle_names]:
        log.info("a report makes no use of %s", ", ".join(idle))
    messages.announce_compiling()
    study = Study(settings, label, methods)
    with closing(batches):
        for file, parsed, progress in batches:
            for outcome in study.feed(parsed, file):
                tally.send(outcome)
                _show_progress(progress, counted(tally.records, "record"))
    tally.require_records()
    tally.send(study.finish())
    _show_progress((1, 1), "drawing")

    from streamod.report.page import render

    names = ["standard input" if file == "-" else Path(file).name for file in files]
    page = render(study, names or ["Prometheus"], _flags(loaded))
    try:
        Path(output).write_text(page, encoding="utf-8")
    except OSError as error:
        raise StreamodError(f"cannot write {output}: {error.strerror}") from None
    stderr().hide_footer(float("inf"))
    if label or methods:
        lines = (_result(run, bool(label)) for run in study.compared or [study.main])
        stdout().deliver("".join(f"{line}\n" for line in lines).encode())
    tally.warn_of_idle_rules(settings)
    tally.summarize(f"wrote {output}", len(study.main.engine.firing()))


for _parameter in command.params:
    if isinstance(_parameter, click.Option) and _parameter.name in _IDLE:
        _parameter.hidden = True


def _methods(compare: str | None) -> list[Method]:
    names = [] if compare is None else [name.strip() for name in compare.split(",")]
    for name in names:
        if name not in get_args(Method):
            raise UsageError(f"--compare takes some of {','.join(get_args(Method))}, not {name!r}")
    return cast(list[Method], names)


def _check_output(path: Path, files: tuple[str, ...]) -> None:
    """Before the work, which may be long."""
    if str(path) == "-" or path.is_dir():
        raise UsageError(f"-o takes the name of a file, not {str(path)!r}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        why = "Permission denied" if path.parent.is_dir() else "its folder does not exist"
        raise UsageError(f"cannot write {path}: {why}")
    inputs = (os.fstat(0) if file == "-" else Path(file).stat() for file in files)
    if path.is_file() and any(os.path.samestat(path.stat(), status) for status in inputs):
        raise UsageError(f"{path} is an input, so the page must not be written over it")
    if path.is_file() and path.stat().st_size and not _is_report(path):
        raise UsageError(f"{path} is not a report, so it is left alone. Give -o another name")


def _is_report(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(8192).lstrip()
    except OSError:
        return False
    return start.startswith(b"<!DOCTYPE html>") and b": streamod report</title>" in start


def _show_progress(progress: tuple[int, int] | None, text: str) -> None:
    if stderr().terminal and os.environ.get("TERM") != "dumb":
        done, total = progress or (0, 0)
        bar = f"[{'#' * (20 * done // total):-<20}] {done / total:4.0%} " if total else ""
        # A line that wrapped could not be erased.
        width = os.get_terminal_size(stderr().descriptor).columns or 80
        stderr().show_footer(f"{bar}{text}"[: width - 1].encode())


def _flags(loaded: Loaded) -> str:
    """The settings that were given and that decide the results, less the secrets in them."""
    from streamod.alerting.muting import safe_rule
    from streamod.secrets import hide

    settings, words = loaded.settings, []
    rules = {"mute": settings.mute_rules, "always": settings.always_rules}
    for name in filter({*_JUDGING, "query", "query_step"}.__contains__, loaded.origins):
        setting, value = declared()[name], getattr(settings, name)
        values = [",".join(value)] if setting.comma_separated else value
        if name in rules:
            values = [safe_rule(rule, settings) for rule in rules[name]]
        for one in values if setting.repeatable else [value]:
            text = f"{one:g}" if isinstance(one, float) else str(one)
            # Other settings name fields, and `--read password=id` holds no secret.
            hidden = name == "pattern" and settings.secrets == "hide"
            words += [setting.flag, hide(text) if hidden else text]
    return shlex.join(words)


def _result(run: "Run", labelled: bool) -> str:
    method, accuracy = run.settings.method, run.accuracy()
    if not stdout().terminal:
        counts = {"incidents": run.incidents, "outliers": run.outliers}
        figures = counts | (accuracy._asdict() if labelled else {})
        return json.dumps({"method": method} | ({"error": run.failure} if run.failure else figures))
    if run.failure:
        return f"{method:<7}{shown(run.failure)}"
    parts = [counted(run.incidents, "incident")]
    if labelled:
        parts.append(f"{accuracy.false_incidents:,} false")
        parts.append(f"found {accuracy.found:,} of {counted(accuracy.episodes, 'episode')}")
    if accuracy.median_delay_seconds:
        parts.append(f"median delay {duration(accuracy.median_delay_seconds)}")
    elif accuracy.median_delay_records is not None:
        parts.append(f"median delay {counted(int(accuracy.median_delay_records), 'record')}")
    if accuracy.roc_auc is not None:
        parts.append(f"ROC AUC {accuracy.roc_auc:.3f}")
        parts.append(f"average precision {accuracy.average_precision:.3f}")
    return f"{method:<7}{', '.join(parts)}"
