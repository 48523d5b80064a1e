"""Offers bundles only to appliances that will take them, and withdraws bad ones."""

import io
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import select, update

from appliance.common.errors import UserError
from appliance.protocol.manifest import BundleError, Manifest
from appliance.protocol.messages import BundleOffer, Status, Withdrawal
from appliance.protocol.signed_bundle import read_archive
from hub import log, orders
from hub import tables as t
from hub.database import Database, lock_clinics

_o = t.orders.c


@dataclass
class Outcome:
    version: str
    ordered: list[str] = field(default_factory=list)
    passed_over: dict[str, str] = field(default_factory=dict)  # by appliance, why


def _statuses(database: Database, devices: list[str] | None) -> dict[str, Status | None]:
    """Of the named appliances, or of all. None for one that has not yet said what it runs."""
    rows = database.all(select(t.appliances).where(~t.appliances.c.observer, ~t.appliances.c.revoked))
    heard = {row.name: row.status and Status.model_validate_json(row.status) for row in sorted(rows)}
    if unknown := [device for device in devices or () if device not in heard]:
        raise UserError(f"not an enrolled appliance: {', '.join(unknown)}")
    return {device: heard[device] if heard[device] and heard[device].stream else None for device in devices or heard}


def _offers(database: Database) -> list[tuple[Any, str]]:
    """Each offer's row, and its bundle's version."""
    rows = database.all(select(t.orders).where(_o.kind == BundleOffer.kind))
    return [(row, BundleOffer.model_validate_json(row.body).bundle) for row in rows]


def _obstacle(archive: bytes, manifest: Manifest, status: Status | None, had: bool) -> str | None:
    """Why the appliance would refuse the bundle, as far as the hub can tell."""
    if had or (status and status.bundle == manifest.version):
        return "it has already had this bundle, and takes only a newer one"
    if status and not status.software and manifest.format > 1:
        return f"it runs fundusbox 0.1.0, which cannot read bundle format {manifest.format}; upgrade it first"
    if not (status and status.updates):
        return None
    if not status.updates.key:
        return "no bundle_key is pinned in its config"
    if manifest.serial <= status.updates.serial:
        return "the bundle is no newer than one that it has had"
    try:
        read_archive(io.BytesIO(archive), status.updates.key)
    except BundleError, ValueError:
        return "the bundle is not signed with the key that it has pinned"
    return None


def release(database: Database, archive: bytes, devices: list[str]) -> Outcome:
    manifest, _ = read_archive(io.BytesIO(archive), public_key=None)
    outcome, offers = Outcome(manifest.version), _offers(database)
    had = {
        row.device for row, own in offers if own == manifest.version and row.state == orders.DONE and not row.refused
    }
    taken_back = select(_o.device).where(_o.kind == Withdrawal.kind, _o.subject == manifest.version)
    withdrawn = {row.device for row in database.all(taken_back)}
    for device, status in _statuses(database, devices).items():
        why = "it was withdrawn there" if device in withdrawn else _obstacle(archive, manifest, status, device in had)
        if why:
            outcome.passed_over[device] = why
        else:
            outcome.ordered.append(device)
    if outcome.ordered:
        orders.release(database, archive, outcome.ordered)
    return outcome


def withdraw(database: Database, version: str, devices: list[str] | None) -> Outcome:
    """From the named appliances, or from all. One that never had the bundle will then refuse it, from a stick too."""
    outcome, statuses = Outcome(version), _statuses(database, devices)
    offers = [row for row, own in _offers(database) if own == version]
    in_use = {status.bundle for status in _statuses(database, None).values() if status and status.bundle}
    if not offers and version not in in_use:
        raise UserError(f"no bundle {version} was released or is in use; in use: {', '.join(sorted(in_use)) or 'none'}")
    offered = {row.device for row in offers}
    with database.write() as connection:
        lock_clinics(connection, statuses)
        unanswered = _o.id.in_([row.id for row in offers if row.device in statuses]), _o.state != orders.DONE
        connection.execute(update(t.orders).where(*unanswered).values(state=orders.DONE, refused="withdrawn"))
        for device, status in statuses.items():
            if status and status.updates and status.updates.configured == version:
                outcome.passed_over[device] = "it is the bundle in its config, with none behind it; release a newer one"
            elif not status or status.software:
                orders.add(connection, device, Withdrawal(id=orders.new_id(), bundle=version), version)
                log.note(connection, log.COMMAND_LINE, "withdrew a bundle", f"{version} from {device}")
                outcome.ordered.append(device)
            elif device in offered or status.bundle == version:
                why = "fundusbox 0.1.0 takes no such order; if it has the bundle, run `fundusbox bundle rollback` there"
                outcome.passed_over[device] = why
    return outcome
