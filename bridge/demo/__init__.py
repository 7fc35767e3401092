"""`demo` and `sandbox`: a chat prompt on the local server, an example host, and a scripted tour."""
