"""A hub with two doctors, and what they have graded."""

from hub import accounts
from tests.support.doctor import add_visit
from tests.support.records import PASSWORD

PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
DOCTORS = ("first", "second")


def staffed(hub):
    hub.enrol("clinic-a")
    for name in DOCTORS:
        accounts.set_user(hub.database, name, PASSWORD, doctor=True)
    return hub.start()


def queue(hub, count):
    return [add_visit(hub.database, number, days=count - number) for number in range(count)]


def graded(hub, columns="g.grade"):
    """The grades that stand, oldest visit first, right eye first."""
    rows = hub.query(f"SELECT {columns} FROM cases c JOIN grades g ON g.n = c.grade ORDER BY c.captured, c.eye DESC")
    return [row[0] if len(row) == 1 else row for row in rows]
