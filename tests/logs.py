"""Logs for the tests of explain, and a way to explain a string."""

import io
from pathlib import Path

from ptxbench import explain
from ptxbench._base.listener import Listener
from ptxbench._facts.catalog import parse_pasted
from ptxbench._facts.targets import Target
from ptxbench._toolchain.compilers import ptxas
from ptxbench._toolchain.trials import probe_source

CASES = Path(__file__).parent / "cases"
UNKNOWN = "nvcc fatal   : Unsupported gpu architecture 'compute_{}'\n"


class Notes(Listener):
    def __init__(self):
        self.said = ""

    def note(self, text):
        self.said += f"{text}\n"


def case(name):
    return (CASES / "logs" / f"{name}.log").read_text(encoding="utf-8")


def findings_in(log, arch=None, notes=None):
    file = io.BytesIO(log) if isinstance(log, bytes) else io.StringIO(log)
    return explain(file, arch, listener=notes or Notes())


def only_finding(log, arch=None):
    (finding,) = findings_in(log, arch)
    return finding


def refused(target, *opcodes, compiler=None):
    """What the real assembler says of these instructions."""
    instructions = [parse_pasted(opcode)[0] for opcode in opcodes]
    source = probe_source({n: (i.opcode, i.operands) for n, i in enumerate(instructions)})
    compiled = (compiler or ptxas()).compile(source, Target.named(target))
    assert compiled.cubin is None
    return compiled.log


def errors(*messages, file="k.ptx", line=7):
    """For the words of other releases than the installed one."""
    return "".join(f"ptxas {file}, line {line}; error   : {message}\n" for message in messages)


def frame(package, source="run(x)"):
    return f'  File "/env/site-packages/{package}/ops.py", line 7, in f\n    {source}\n'


def raised(package, message, source="run(x)"):
    return f"{frame(package, source)}{message}\n"


def profiled(name, gflops):
    return f"  Provider: CUTLASS\n Operation: {name}\n\n      Math: {gflops} GFLOP/s\n"
