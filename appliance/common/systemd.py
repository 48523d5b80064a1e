"""Tells systemd how the service is doing."""

import os
import socket


def notify_systemd(state: str) -> None:
    """sd_notify(3)."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.settimeout(5)
            channel.sendto(state.encode(), "\0" + address[1:] if address.startswith("@") else address)
