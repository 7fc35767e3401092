"""`demo` and `sandbox`: a chat prompt on the local server, an example host, a scripted agent, and a tour."""
