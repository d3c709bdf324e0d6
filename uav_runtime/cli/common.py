"""What the project's commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from uav_runtime.common.errors import UserError
from uav_runtime.system.logs import log_to_stderr as log_to_stderr
from uav_runtime.system.logs import printable as printable

if TYPE_CHECKING:
    from uav_runtime.config.files import DroneConfig, EdgeConfig

F = TypeVar("F", bound=Callable[..., Any])
SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 100, "show_default": True}


def _config_option(*services: str) -> Callable[[F], F]:
    installed = [Path("/etc", service, "config.toml") for service in services]

    def or_installed(context: click.Context, option: click.Parameter, path: Path | None) -> Path:
        if found := path or next((each for each in installed if each.parent.exists()), None):
            return found
        raise click.MissingParameter(ctx=context, param=option)

    about = f"The config.toml.  [default: {' or '.join(map(str, installed))}, once installed]"
    return click.option(
        "--config", "config_path", type=click.Path(path_type=Path), callback=or_installed, metavar="FILE", help=about
    )


config_option, edge_config_option = _config_option("uav-runtime"), _config_option("uav-edge")
either_config_option = _config_option("uav-runtime", "uav-edge")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


class Commands(click.Group):
    """Shows a `UserError` without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise click.ClickException(printable(str(error))) from error


def drone_config(path: Path) -> "DroneConfig":
    from uav_runtime.config.files import DroneConfig, load_config

    return load_config(path, DroneConfig)


def edge_config(path: Path) -> "EdgeConfig":
    from uav_runtime.config.files import EdgeConfig, load_config

    return load_config(path, EdgeConfig)


def echo_json(value: Any, indent: int = 2) -> None:
    import msgspec

    click.echo(msgspec.json.format(msgspec.json.encode(value), indent=indent).decode())
