"""Facts about time, in seconds."""

DAY = 86_400
EARLIEST_PLAUSIBLE = 1_767_225_600  # 2026-01-01
