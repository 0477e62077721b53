"""`corrie up`, `status`, `down`, `serve` and `demo`."""

from contextlib import ExitStack
from typing import TYPE_CHECKING

import click

from corrie_services.cli.options import json_option
from corrie_services.cli.output import show

if TYPE_CHECKING:
    from corrie_services.local.embedded import Status

_PORT = click.IntRange(1, 65535)


@click.command()
@click.option("--port", type=_PORT, help="Default: the last one used, else 8470, else a free one.")
@click.option("--detach", "-d", is_flag=True, help="Run in the background.")
@click.option(
    "--with",
    "others",
    type=click.Choice(["mlflow"]),
    multiple=True,
    help="Also run an MLflow server, which is installed on first use.",
)
@json_option
def up(port: int | None, detach: bool, others: tuple[str, ...], as_json: bool) -> None:
    """Start the lake in CORRIE_HOME, on loopback."""
    from corrie_services.local import embedded

    if detach:
        _report(embedded.start(port, "mlflow" in others), as_json)
    else:
        embedded.run(port, lambda now: _report(now, as_json), "mlflow" in others)


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Say whether the lake runs, and where. Exits with 1 unless it is ready."""
    from corrie_services.local import embedded

    now = embedded.status()
    _report(now, as_json)
    if not now.ready:
        raise SystemExit(1)


@click.command()
@json_option
def down(as_json: bool) -> None:
    """Stop the lake. Its data stays."""
    from corrie_services.local import embedded

    stopped = embedded.stop()
    now = embedded.status()
    text = f"Stopped. The data is in {now.home}." if stopped else "No lake was running."
    show(as_json, now, text)


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=_PORT, default=8470, show_default=True)
@click.option("--flight-port", type=_PORT, help="Also serve Arrow Flight SQL, on this port.")
def serve(host: str, port: int, flight_port: int | None) -> None:
    """Run only the service, on an existing store and database."""
    from corrie.connections.connection import DirectConnection
    from corrie.settings import Settings
    from corrie_services.api.server import listen, server_for

    with listen(host, port) as listener, ExitStack() as stack:
        lake = DirectConnection.as_owner(Settings.load())
        server = server_for(lake)
        if flight_port:
            from corrie_services.flight.server import serving

            url = stack.enter_context(serving(lake, host, flight_port))
            click.echo(f"Serving Flight SQL at {url}", err=True)
        click.echo(f"Serving on {host}:{port}", err=True)
        server.run([listener])


@click.command()
def demo() -> None:
    """Start the lake, tour its four jobs on samples, and leave it running."""
    from corrie_services.demo import tour

    tour.run()


def _report(now: "Status", as_json: bool) -> None:
    if now.ready:
        text = f"Corrie runs at {now.url}\n  store  {now.s3_endpoint}\n  data   {now.home}"
        text += f"\n  flight {now.flight_url}" if now.flight_url else ""
        text += f"\nMLflow runs at {now.mlflow_url}" if now.mlflow_url else ""
    elif now.running:
        text = f"The lake at {now.url} runs but is not ready. Its logs are in {now.home}."
    else:
        text = f"No lake runs in {now.home}. Start it with `corrie up --detach`."
    show(as_json, now, text)


COMMANDS = [up, status, down, serve, demo]
