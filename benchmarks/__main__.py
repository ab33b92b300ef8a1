from importlib import import_module
from pathlib import Path

import click

from embstore.compute.devices import cores, pick_device

BENCHMARKS = sorted({path.stem for path in Path(__file__).parent.glob("[!_]*.py")} - {"harness"})


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(BENCHMARKS))
@click.option("--device", default="auto")
def main(names: tuple[str, ...], device: str) -> None:
    """Run the named benchmarks, or all of them. Nothing else should be running."""
    chosen = pick_device(device)
    print(f"On {chosen}, with {cores()} cores")
    for name in names or BENCHMARKS:
        import_module(f"benchmarks.{name}").run(chosen)


if __name__ == "__main__":
    main()
