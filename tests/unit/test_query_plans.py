from tests import query_plans


def test_no_message_costs_a_scan_of_a_table_that_grows():
    assert query_plans.scans(query_plans.of_a_busy_bridge()) == {}


def test_a_scan_would_be_noticed():
    assert query_plans.scans({"query": ["SCAN messages USING INDEX history"]})
