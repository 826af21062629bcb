"""The benchmarks. `python -m benches --help` lists them."""
