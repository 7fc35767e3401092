"""Running a home's bridge as a service: its `files`, the `variables` that it keeps, and the `manager` that runs it."""
