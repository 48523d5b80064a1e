"""Who may use which topics, for the embedded broker and for Mosquitto alike."""

from sqlalchemy import select

from appliance.common.files import write_durably
from appliance.protocol.messages import FROM_APPLIANCE, FROM_HUB, topic
from hub.database import Database
from hub.enrolment import HUB_USERS, hash_secret, hub_secret
from hub.tables import appliances


def permissions(name: str, role: str) -> dict[str, list[str]]:
    """Topic filters to `read` and to `write`."""
    if role == "appliance":
        return {"read": [topic(name, "+")], "write": [topic(name, kind) for kind in FROM_APPLIANCE]}
    return {"read": [topic("+", "+")], "write": [topic("+", kind) for kind in FROM_HUB] if role == "hub" else []}


def write_mosquitto_files(database: Database) -> None:
    """`passwords` and `acl` in the data folder's `mosquitto`. Mosquitto takes them up when it is reloaded."""
    accounts = [(name, hash_secret(hub_secret(database)), "hub") for name in HUB_USERS]
    for row in database.all(select(appliances).where(~appliances.c.revoked).order_by(appliances.c.name)):
        accounts.append((row.name, row.secret_hash, "observer" if row.observer else "appliance"))
    rules = [
        f"user {name}\n"
        + "".join(
            f"topic {access} {pattern}\n"
            for access, patterns in permissions(name, role).items()
            for pattern in patterns
        )
        for name, _, role in accounts
    ]
    folder = database.folder / "mosquitto"
    folder.mkdir(exist_ok=True)
    write_durably(folder / "passwords", "".join(f"{name}:{hashed}\n" for name, hashed, _ in accounts).encode())
    write_durably(folder / "acl", "\n".join(rules).encode())
