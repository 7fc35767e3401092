"""The query plan of every statement that a message costs."""

from tests import query_plans


def measure():
    plans = query_plans.of_a_busy_bridge()
    yield "Statements", len(plans)
    yield "Of those, scans of a table that grows", len(query_plans.scans(plans))
    for step in sorted({step for steps in plans.values() for step in steps if "messages" in step}):
        yield step, ""
