"""A local ClawChat server, built from the published protocol, for `demo`, `sandbox` and the tests.

It shares no protocol code with the bridge, and the bridge never imports it.
"""
