"""Any instruction from registers to a register, in chains that feed it its own result."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._base.arrays import Array
from ..._facts.catalog import Instruction
from ..._facts.catalog.operands import Register, with_registers
from ..._facts.catalog.syntax import Words
from ..contract import Assembled
from ..launch import Machine
from .repeated import Repeated, against_the_simulator, file_name

_GUARDS = slice(6, 8)  # of a lane's inputs, as the template reads them
_ONE = {"f16": 0x3C00, "bf16": 0x3F80, "f32": 0x3F80_0000, "f64": 0x3FF0 << 48}
_FRACTION_BITS = {"f16": 10, "bf16": 7, "f32": 23, "f64": 52}


def can_chain(instruction: Instruction) -> bool:
    registers = with_registers(instruction.operands)[1]
    is_from_registers = "[" not in instruction.operands and any(r.read for r in registers)
    is_narrow = all(register.type != "b128" for register in registers)
    return (
        is_from_registers
        and is_narrow
        and len(registers) <= 6
        and any(r.written for r in registers)
    )


@dataclass(frozen=True, kw_only=True)
class Chain(Repeated):
    template = "bench/chain.ptx.j2"
    slots = 24  # of 8 bytes, in each lane's inputs

    instruction: Instruction
    chains: int
    # The assembler merges what it can see through, so there are several ways to wire a chain:
    # plain: the other operands are constant. crossed: one of them is the result before the last.
    # swapped: the result is the second operand.
    # guarded: each step has a predicate, which is true, or a narrow result is extended by zeros.
    # packed: narrow results fill one register together, as a real kernel's do.
    # fresh: no chain. Each step loads and stores its operands, which shows the instruction alone.
    wiring: str

    @property
    def id(self) -> str:
        return file_name(self.target, self.instruction.opcode, f"{self.chains}x", self.wiring)

    @property
    def machine_code(self) -> str:
        return ""

    @property
    def block_sizes(self) -> tuple[int, ...]:
        return (1024, 512, 256) if self.threads > 32 else (self.threads,)

    @property
    def output_words(self) -> int:
        return 2 * (1 + self.chains)

    @cached_property
    def _registers(self) -> list[Register]:
        untyped = re.sub(r"\b[fsu](?=\d)", "b", self.instruction.operands)
        return with_registers(untyped)[1]

    @property
    def result(self) -> Register:
        return next(register for register in self._registers if register.written)

    @property
    def fed(self) -> Register:
        """The operand that takes the result."""
        return next(register for register in self._registers if register.read)

    @property
    def parts(self) -> int:
        """How many results would fill that operand."""
        types = self.fed.type, self.result.type
        return 0 if "pred" in types else int(types[0][1:]) // int(types[1][1:])

    @property
    def predicates(self) -> int:
        return sum(r.type == "pred" and r.read for r in self._registers) + (
            self.result.type == "pred"
        )

    @property
    def others(self) -> list[Register]:
        return [r for r in self._registers if r not in (self.result, self.fed)]

    @property
    def second(self) -> Register | None:
        return next((r for r in self.others if r.read and r.type == self.fed.type), None)

    def line(self, result: str, fed: str, second: str | None = None) -> str:
        names = {self.result.name: result, self.fed.name: fed}
        if second and self.second:
            names[self.second.name] = second
        elif (
            self.second
            and self.instruction.opcode.startswith("fma")
            and self.others[-1].type == self.second.type
        ):
            # Three different registers are more than the banks deliver to some pipes in time.
            names[self.others[-1].name] = f"%{self.second.name}"
        operands = with_registers(self.instruction.operands)[0]
        named = re.sub(r"\br\d\b", lambda name: names.get(name[0], f"%{name[0]}"), operands)
        return f"{self.instruction.opcode} {named};"

    def input(self, for_timing: bool) -> Array:
        """Floats are near 1, and exactly 1 when timed, so that no chain reaches a slow path."""
        inputs = np.random.default_rng(0).integers(0, 1 << 64, (32, self.slots), np.uint64)
        element = (*Words(self.instruction.opcode).types[::-1], "")[0].partition("x")[0]
        if element in _ONE:
            lanes = inputs.view(f"<u{int(element[-2:]) // 8}")
            lanes &= 0 if for_timing else (1 << _FRACTION_BITS[element] - 3) - 1
            lanes |= _ONE[element]
        inputs[:, _GUARDS] = 1
        return inputs

    def check(self, code: Assembled, machine: Machine, model: Machine) -> str | None:
        is_exact = not Words(self.instruction.opcode).matching("approx|full")
        return against_the_simulator(self.program(code), machine, model, is_exact)
