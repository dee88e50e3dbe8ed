"""The command line. Commands import what they need when they run, so that --help is quick."""

import io
import signal
import sys

import typer

from startwin.cli import learning, playing, sites
from startwin.users_code.packages import use_our_agents
from startwin_core.errors import StartwinError

app = typer.Typer(
    help="A SUMO digital twin of a UAV-mounted STAR-RIS that serves cars securely. Start with: startwin demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(learning.demo)
app.command()(learning.train)
app.command("eval")(playing.evaluate)
app.command()(playing.run)
app.command("map")(playing.coverage_map)
app.command()(learning.study)
app.command()(learning.report)
app.add_typer(sites.app, name="site")


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # Unwind, so that SUMO is stopped.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # As standard error does, for what its encoding lacks.
    use_our_agents()
    try:
        app(prog_name="startwin")
    except StartwinError as error:
        _fail(str(error))
    except OSError as error:
        if error.strerror is None:
            raise
        _fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}.")


def _fail(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)
