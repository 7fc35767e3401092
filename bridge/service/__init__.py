"""Running a home's bridge as a service: the `manager` that runs it, and the `variables` that it keeps."""
