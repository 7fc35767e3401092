"""What the bridge costs to run, measured from outside against the sandbox. docs/performance.md has the results."""
