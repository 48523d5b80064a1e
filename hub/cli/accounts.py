"""People's logins, and programs' tokens."""

import secrets
import sys
from typing import Annotated

import typer

from hub.cli.opening import ConfigFile, open_hub

users = typer.Typer(help="Logins for doctors and managers.", no_args_is_help=True)
tokens = typer.Typer(help="Read-only tokens for health records and for Prometheus.", no_args_is_help=True)


@users.command()
def add(
    name: str,
    doctor: Annotated[bool, typer.Option("--doctor", help="May grade. A new person's default role.")] = False,
    manager: Annotated[
        bool, typer.Option("--manager", help="May see the programme's pages and export results.")
    ] = False,
    ask: Annotated[bool, typer.Option("--ask", help="Type a password instead of getting a random one.")] = False,
    config: ConfigFile = None,
) -> None:
    """Add a person, or reset their password. They keep their roles unless you name others."""
    from hub import accounts

    password = typer.prompt("Password", hide_input=True, confirmation_prompt=True) if ask else secrets.token_urlsafe(12)
    with open_hub(config) as database:
        roles = accounts.set_user(database, name, password, doctor, manager)
    print(f"username {name}" + ("" if ask else f"\npassword {password}"))
    print(f"Role: {roles}.", file=sys.stderr)


@users.command("list")
def list_users(config: ConfigFile = None) -> None:
    """Show each login and its roles."""
    from hub import accounts

    with open_hub(config) as database:
        for user in accounts.list_users(database):
            print(f"{user.name}\t{accounts.roles(user.doctor, user.manager)}")


@users.command()
def remove(name: str, config: ConfigFile = None) -> None:
    """End a person's access. Their grades stay."""
    from hub import accounts

    with open_hub(config) as database:
        accounts.remove(database, "user", name)
    print(f"Removed {name}.")


@tokens.command("add")
def add_token(
    name: str,
    metrics: Annotated[bool, typer.Option("--metrics", help="For /metrics only. Default: for /fhir only.")] = False,
    config: ConfigFile = None,
) -> None:
    """Print a new token. It replaces any other of that name."""
    from hub import accounts

    with open_hub(config) as database:
        print(accounts.set_token(database, name, "metrics" if metrics else "records"))


@tokens.command("list")
def list_tokens(config: ConfigFile = None) -> None:
    """Show each token's name, and what it may read."""
    from hub import accounts

    with open_hub(config) as database:
        for token in accounts.list_tokens(database):
            print(f"{token.name}\t{token.scope}")


@tokens.command("remove")
def remove_token(name: str, config: ConfigFile = None) -> None:
    """End a token."""
    from hub import accounts

    with open_hub(config) as database:
        accounts.remove(database, "token", name)
    print(f"Removed {name}.")
