"""Appliances' messages to rows, each exactly once."""

from hub.ingest.batch import catch_up, store_batch

__all__ = ["catch_up", "store_batch"]
