"""Fuzz the parsers, or those whose names start with one of NAMES.

The input of each find is saved in .fuzz, beside the log and the inputs that reached new code.
"""

import gc
import os
import random
import re
import sys
from types import FunctionType

import atheris
import click

from fuzz.mutations import mutated
from fuzz.seeds import ROOT, seeds, sources, words
from fuzz.targets import TARGETS

CAPS = ("-timeout=10", "-rss_limit_mb=1024", "-max_len=65536")
USUAL_BYTES = 8192


def instrument(paths):
    """Only the parser at hand, which starts and runs several times as fast as all of Tracer."""
    files = set(map(str, paths))
    for each in gc.get_objects():
        if type(each) is FunctionType and each.__code__.co_filename in files:
            atheris.instrument_func(each)


def fuzz(name, folder, limits):
    instrument(sources(name))
    known = words(name)

    def mutate(data, most, number):
        changed = mutated(data, known, random.Random(number))
        if changed is None:
            return atheris.Mutate(data, min(most, max(len(data), USUAL_BYTES)))
        return changed[:most]

    flags = [*CAPS, *limits, f"-artifact_prefix={folder}/", "-print_final_stats=1"]
    flags.append("-entropic_scale_per_exec_time=1")  # Or a few long inputs take all the time.
    atheris.Setup([name, *flags, str(folder / "inputs")], TARGETS[name], custom_mutator=mutate)
    atheris.Fuzz()


def passes(name, limits):
    """In a process of its own, since the fuzzer ends the one that it runs in."""
    folder = ROOT / ".fuzz" / name
    (folder / "inputs").mkdir(parents=True, exist_ok=True)
    for number, data in enumerate(seeds(os.environ.get("TRACER_CORPUS"))[name]):
        (folder / "inputs" / f"seed-{number}").write_bytes(data)
    with (log := folder / "log").open("w") as output:
        if (pid := os.fork()) == 0:
            os.dup2(output.fileno(), 1)
            os.dup2(output.fileno(), 2)
            fuzz(name, folder, limits)
            os._exit(1)
    failed = os.waitpid(pid, 0)[1]
    tried = re.findall(r"number_of_executed_units: (\d+)", log.read_text(errors="replace"))
    outcome = f"FAILED, see {log.relative_to(ROOT)}" if failed else "ok"
    print(f"{name:28}{''.join(tried):>9} inputs  {outcome}", flush=True)
    return not failed


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
@click.option("--seconds", type=click.IntRange(1), default=10, help="For each parser. Default: 10.")
@click.option("--seed", default=1, help="Default: 1.")
def main(names, seconds, seed):
    if not (chosen := [name for name in TARGETS if name.startswith(names or "")]):
        raise click.UsageError(f"The parsers are: {', '.join(TARGETS)}.")
    limits = [f"-max_total_time={seconds}", f"-seed={seed}"]
    outcomes = [passes(name, limits) for name in chosen]
    sys.exit(not all(outcomes))


main()
